"""Unembedding only what is read: the positions asked for and, where possible, only the tokens."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from torch import Tensor

from caseback.engine.planner import ReadRequest
from caseback.engine.reference import Progress
from caseback.engine.values import finite, read_output
from caseback.network.network import Network
from caseback.trials import Logits, Output

# Of the whole vocabulary: enough to fill the matrix product. With 50,000 tokens they take under 32 MB, which
# the allocator keeps for the next.
ROWS_AT_ONCE = 128


def read_outputs(
    network: Network, states: Tensor, requests: list[ReadRequest], progress: Progress
) -> list[np.ndarray]:
    """Answers to `requests`, from the final `states` [node, width]."""
    narrow = [(request, tokens) for request in requests if (tokens := _named_tokens(request))]
    whole = [request for request in requests if not _named_tokens(request)]
    answers = dict(_read_narrow(network, states, narrow))
    for group in _groups(whole):
        rows = _rows(group)
        logits = network.unembed(states[list(rows)])
        normalisers = cache(partial(logits.logsumexp, -1))
        progress(len(rows) * network.unembedding_share)
        for request in group:
            assert isinstance(request.read, Output)
            read_rows = [rows[node] for node in request.nodes]
            answers[id(request)] = read_output(request.read, logits, read_rows, normalisers)
    return [answers[id(request)] for request in requests]


def _named_tokens(request: ReadRequest) -> list[int]:
    read = request.read
    return list(read.tokens) if isinstance(read, Logits) and read.tokens is not None else []


def _rows(requests: list[ReadRequest]) -> dict[int, int]:
    nodes = dict.fromkeys(node for request in requests for node in request.nodes)
    return {node: row for row, node in enumerate(nodes)}


def _read_narrow(
    network: Network, states: Tensor, asked: list[tuple[ReadRequest, list[int]]]
) -> Iterator[tuple[int, np.ndarray]]:
    if not asked:
        return
    rows = _rows([request for request, _ in asked])
    tokens = sorted({token for _, named in asked for token in named})
    columns = {token: column for column, token in enumerate(tokens)}
    logits = finite(network.unembed(states[list(rows)], tokens), "the output")
    for request, named in asked:
        at_nodes = logits.take([rows[node] for node in request.nodes], 0)
        yield id(request), at_nodes.take([columns[token] for token in named], 1)


def _groups(requests: list[ReadRequest]) -> Iterator[list[ReadRequest]]:
    group: list[ReadRequest] = []
    nodes: set[int] = set()
    for request in requests:
        if len(nodes) >= ROWS_AT_ONCE and not nodes.issuperset(request.nodes):
            yield group
            group, nodes = [], set()
        group.append(request)
        nodes.update(request.nodes)
    if group:
        yield group
