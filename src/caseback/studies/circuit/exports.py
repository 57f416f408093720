"""Each circuit as a table of its edges, and as JSON in the layout of the MIB benchmark."""

import json
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from caseback.errors import CasebackError
from caseback.studies.circuit.tables import Tables
from caseback.studies.exports import File
from caseback.studies.study import Analysis


def exports(analysis: Analysis[Tables]) -> dict[str, File]:
    """Two files for each task that has a circuit."""
    tables, files = analysis.tables, {}
    for task in tables.circuits:
        refusal = tables.unlike_mib and (
            f"The layout of the MIB benchmark cannot hold this model: {tables.unlike_mib}. "
            f"Export circuit.edges.{task} for a table of its edges."
        )
        files[f"circuit.edges.{task}"] = File(
            "csv", partial(_sized, as_table, tables, task), controls=["size"]
        )
        files[f"circuit.mib.{task}"] = File("json", partial(_sized, as_mib, tables, task), refusal, ["size"])
    return files


def _sized(
    write: Callable[[Tables, str, int], Iterator[bytes]], tables: Tables, task: str, size: object = None
) -> Iterator[bytes]:
    """The first `size` edges of the learned ranking, which by default are the judged circuit."""
    typed, most = str(tables.sizes.judged if size is None else size), tables.sizes.edges
    if not (typed.isdecimal() and 1 <= int(typed[:20]) <= most):
        raise CasebackError(f"size cannot be {size!r:.60}. Give a number of edges from 1 to {most}.")
    return write(tables, task, int(typed))


def as_table(tables: Tables, task: str, size: int) -> Iterator[bytes]:
    """The circuit's edges, best first, each with its attribution in nats."""
    graph, found = tables.graph, tables.circuits[task].captured
    best = found.ranking.values[:size]
    yield '"edge","attribution"\r\n'.encode("utf-8-sig")
    for edge, nats in zip(best, found.attribution.values[best].tolist(), strict=True):
        sender, receiver = graph.senders[graph.sender_of[edge]], graph.receivers[graph.receiver_of[edge]]
        yield f'"{sender.name}->{receiver.name}",{nats}\r\n'.encode()


def as_mib(tables: Tables, task: str, size: int) -> Iterator[bytes]:
    """`cfg`, and every node and edge of the model with whether the circuit holds it, a receiver at a time.

    The benchmark takes a circuit of any size from the highest scores. So an edge's `score` is its place in
    the learned ranking, from 1 down towards 0, and its `attribution` stands beside that.
    """
    graph, found = tables.graph, tables.circuits[task].captured
    ranking, attribution = found.ranking.values, found.attribution.values
    rank = np.empty_like(ranking)
    rank[ranking] = np.arange(len(ranking), dtype=ranking.dtype)
    used = {graph.senders[index] for index in graph.sender_of[ranking[:size]]}
    used |= {graph.receivers[index].part for index in graph.receiver_of[ranking[:size]]}
    block = graph.blocks[0]
    cfg = {
        "n_layers": len(graph.blocks),
        "n_heads": block.heads,
        "parallel_attn_mlp": block.parallel,
        "d_model": graph.width,
    }
    nodes = {node.part.name: {"in_graph": node.part in used} for node in (*graph.senders, *graph.receivers)}
    yield f'{{"cfg": {json.dumps(cfg)}, "nodes": {json.dumps(nodes)}, "edges": {{'.encode()
    senders = [sender.name for sender in graph.senders]
    for index, receiver in enumerate(node.name for node in graph.receivers):
        heard = slice(*graph.first_edge[index : index + 2])
        edges = {
            f"{sender}->{receiver}": {
                "score": 1 - place / len(rank),
                "in_graph": place < size,
                "attribution": nats,
            }
            for sender, place, nats in zip(
                senders, rank[heard].tolist(), attribution[heard].tolist(), strict=False
            )
        }
        yield (b", " if index else b"") + json.dumps(edges, allow_nan=False)[1:-1].encode()
    yield b"}}"
