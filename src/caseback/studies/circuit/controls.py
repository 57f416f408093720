"""Circuits as selections of a graph's edges, each with the random ones that it is judged against."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pandas as pd

from caseback.errors import CasebackError
from caseback.studies.heads import Head
from caseback.trials.graph import INPUT, LOGITS, Graph, Node


@dataclass(frozen=True)
class Selection:
    """Some edges, kept as indices until they are run: a large model's masks would take gigabytes together."""

    indices: np.ndarray
    of_senders: bool = False  # whether they index senders, and stand for every edge that those send
    inverted: bool = False  # whether it is all the other edges that are meant

    def __invert__(self) -> "Selection":
        return replace(self, inverted=not self.inverted)

    def mask(self, graph: Graph) -> np.ndarray:
        """[edge]: true at these edges."""
        chosen = np.full(len(graph.senders if self.of_senders else graph.sender_of), self.inverted)
        chosen[self.indices] = not self.inverted
        return chosen[graph.sender_of] if self.of_senders else chosen


@dataclass(frozen=True)
class Draws:
    """In each list the first is the circuit's own, and the others are random.

    `alone` has the edges that run when the circuit is tried alone, and `without` those when it is cut.
    """

    alone: list[Selection]
    without: list[Selection]


def of_edges(graph: Graph, mask: np.ndarray, draws: int, rng: np.random.Generator) -> Draws:
    """The circuit `mask` [edge], against random connected circuits of its size."""
    masks = chain([mask], islice(random_circuits(graph, int(mask.sum()), rng), draws))
    alone = [Selection(np.flatnonzero(one).astype(np.int32)) for one in masks]
    return Draws(alone, [~one for one in alone])


def of_heads(graph: Graph, heads: list[Head], draws: int, rng: np.random.Generator) -> Draws:
    """These heads, against random sets of as many. A head is cut by cutting every edge that it sends.

    The embedding and the MLPs are never cut. If they counted as part of the circuit, any heads at all would
    seem to be needed.
    """
    senders = {
        Head(node.block, node.head): index
        for index, node in enumerate(graph.senders)
        if node.block is not None and node.head is not None
    }
    if missing := [head for head in heads if head not in senders]:
        raise CasebackError(f"Head {missing[0]} has no edges of its own in this model.")
    every = list(senders.values())
    sets = [[senders[head] for head in heads]]
    sets += [rng.choice(every, len(heads), replace=False).tolist() for _ in range(draws)]
    return Draws(
        alone=[~Selection(np.setdiff1d(every, members), of_senders=True) for members in sets],
        without=[~Selection(np.array(members), of_senders=True) for members in sets],
    )


def random_circuits(graph: Graph, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Masks [edge] without end, each of `size` random edges that all lie on paths from input to logits.

    Edges drawn with no such care would mostly lead nowhere, and make a control that anything beats. So each
    is drawn together with random edges that join its two ends to the circuit so far, and is passed over if
    they do not all fit. If nothing fits the last places, they stay empty.
    """
    numbers = {INPUT: 0, LOGITS: 1}
    start, end = (
        np.array([numbers.setdefault(_junction(graph, node), len(numbers)) for node in nodes])[of_edge]
        for nodes, of_edge in ((graph.senders, graph.sender_of), (graph.receivers, graph.receiver_of))
    )
    out_of, into = (pd.Series(nodes).groupby(nodes).indices for nodes in (start, end))
    while True:
        joined = {numbers[INPUT], numbers[LOGITS]}
        chosen: set[int] = set()
        for edge in rng.permutation(len(start)):
            path = [edge]
            while start[path[0]] not in joined:
                path.insert(0, rng.choice(into[start[path[0]]]))
            while end[path[-1]] not in joined:
                path.append(rng.choice(out_of[end[path[-1]]]))
            if len(chosen) + len(path) <= size:
                chosen.update(path)
                joined.update(end[path])
            if len(chosen) == size:
                break
        yield Selection(np.fromiter(chosen, int)).mask(graph)


def _junction(graph: Graph, node: Node) -> Node:
    """Where edges meet: a head, or all of a block's attention if only one side of it divides by head."""
    if node.block is None:
        return node
    block = graph.blocks[node.block]
    return node.part if block.heads_read and block.heads_write else node.part._replace(head=None)
