"""Circuits as selections of a graph's edges, each with the random ones that it is judged against."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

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
    """The circuit `mask` [edge], against itself on other heads, and against random connected circuits.

    Alone, a random circuit recovers nothing, so it is a control only for the cut. A cut spares the input's
    edges: every difference between two prompts enters through them, so they would make any circuit needed.
    A random circuit has none of the edges that are cut, or one bottleneck among them would sink the claim.
    """
    own, cut = np.flatnonzero(mask).astype(np.int32), mask & (graph.sender_of != 0)
    masks = islice(random_circuits(graph, len(own), rng, avoided=cut), draws)
    random = [np.flatnonzero(one).astype(np.int32) for one in masks]
    moved = [on_other_heads(graph, own, rng) for _ in range(draws)]
    has_heads = not np.array_equal(moved[0], own)
    return Draws(
        alone=[Selection(edges) for edges in (own, *(moved if has_heads else random))],
        without=[~Selection(edges[graph.sender_of[edges] != 0]) for edges in (own, *random)],
    )


def on_other_heads(graph: Graph, edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The indices of these `edges`, once each head has handed its part to another head of its block."""
    orders = [rng.permutation(block.heads).tolist() for block in graph.blocks]
    successors = [dict(zip(order, order[1:] + order[:1], strict=True)) for order in orders]

    def moved(nodes: list[Node]) -> np.ndarray:
        """[node]: indices. A block's heads stand in a row."""
        steps = [
            0 if node.head is None else successors[node.block or 0][node.head] - node.head for node in nodes
        ]
        return np.arange(len(nodes)) + steps

    senders, receivers = (
        moved(graph.senders)[graph.sender_of[edges]],
        moved(graph.receivers)[graph.receiver_of[edges]],
    )
    return (graph.first_edge[receivers] + senders).astype(np.int32)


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


def random_circuits(
    graph: Graph, size: int, rng: np.random.Generator, avoided: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Masks [edge] without end, each of `size` random edges that all lie on paths from input to logits.

    Edges drawn with no such care would mostly lead nowhere, and make a control that anything beats. So each
    is drawn together with random edges that join its two ends to the circuit so far, and is passed over if
    they do not all fit, or if one is `avoided` [edge]. Places that nothing fits stay empty.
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
            if len(chosen) + len(path) <= size and (avoided is None or not avoided[path].any()):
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
