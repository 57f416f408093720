"""Edge attribution: each sender's change, times the score's gradient at each later receiver.

A run keeps only the gradient at each head's query, key and value. Taking that back to the head's own input is
left until the run is over, and done one block at a time, so that nothing holds a state for every receiver.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from caseback.engine.edges import Edges, Group, change_input
from caseback.engine.gradients import EMBEDDING, Probes, by_pair
from caseback.engine.heads import Projected
from caseback.engine.rows import PairRows, Values
from caseback.network import borrowing
from caseback.trials import Site

RUNS_AT_ONCE = 8  # Their gradients are summed, which spares all but one of their products with the changes.
RUNS_BYTES = 1 << 29  # the most that those runs may hold


class _Run(NamedTuple):
    values: Values
    gradients: dict[object, Tensor]  # by group and, for heads, by the index of the input


@borrowing.borrowing
def edge_effects(edges: Edges, rows: PairRows, steps: int, each: bool = False) -> Tensor:
    """[1, edge]: the sum over these pairs of each edge's attribution, in nats. With `each`, [pair, edge].

    Gradients are averaged over embeddings 1/steps, 2/steps, … 1 of the way from the target's to the source's.
    """
    assert all(len(pair.source) == len(pair.target) for pair in rows.pairs), "Edges need equal lengths."
    borrowing.leave_inference_mode()
    edges.network.evaluate()
    _, target = rows.record("target", edges.senders)
    runs = [_run(edges, rows, edges.sites)]  # The last step is the source's own run.
    source, start = runs[0].values, target[EMBEDDING]
    way = source[EMBEDDING] - start
    changes, written = start.new_empty(len(edges.graph.senders), *start.shape), 0
    for site in edges.senders:
        writes = edges.writes(site, source[site] - target.pop(site))
        changes[written : written + len(writes)] = writes
        written += len(writes)
    by_row = changes.view(len(changes), len(rows.rows) if each else 1, -1).permute(1, 2, 0)
    effects = start.new_zeros(len(by_row), edges.groups[-1].edges.stop)
    at_once = min(RUNS_AT_ONCE, RUNS_BYTES // (8 * edges.network.depth * start.nbytes))
    for step in range(1, steps + 1):
        if step > 1:
            runs.append(_run(edges, rows, edges.streams, start + (step - 1) / steps * way))
        if step == steps or len(runs) >= at_once:
            for group in edges.groups:
                gradient = _at_stream(edges, group, runs).view(group.receivers, len(by_row), -1)
                products = gradient.transpose(0, 1) @ by_row[..., : group.senders]
                effects[:, group.edges] += edges.gains[group.level] * products.flatten(1)
            runs.clear()
    return (by_pair(rows, effects) if each else effects) / steps


def _run(edges: Edges, rows: PairRows, kept: Sequence[Site], embedding: Tensor | None = None) -> _Run:
    probes, values = Probes(), Values()

    def projected(group: Group, states: Tensor) -> Projected:
        parts = edges.heads[group.level].project_alike(states)
        return [probes.add((group.kind, group.level, index), part) for index, part in enumerate(parts)]

    def prepare() -> None:
        if embedding is not None:
            edges.network.change(EMBEDDING, embedding.to)
        rows.keep(kept, values)
        for group in edges.groups:
            probe = partial(probes.add, (group.kind, group.level, 0))
            if group.kind == "logits":
                edges.network.change(Site("state", group.level), probe)
            elif group.receivers > 1:
                edges.heads[group.level].attend_by(partial(projected, group))
            else:
                change_input(edges.reader(group).module, probe)

    return _Run(values, probes.gradients(rows, "source", prepare))


def _at_stream(edges: Edges, group: Group, runs: list[_Run]) -> Tensor:
    """[receiver, token, width]: the gradient at each receiver's copy of the stream, summed over `runs`."""
    total = None
    for run in runs:
        gradient = run.gradients[group.kind, group.level, 0][None]
        if group.receivers > 1:
            heads = edges.heads[group.level]
            parts = [run.gradients[group.kind, group.level, i] for i in range(len(heads.wiring.inputs))]
            gradient = heads.pull_back(parts).flatten(0, 1)
        if group.kind != "logits":
            stream = edges.stream(group, run.values).to(gradient).expand_as(gradient).requires_grad_()
            with torch.enable_grad():
                (gradient,) = torch.autograd.grad(edges.reader(group).norm(stream), stream, gradient)
        gradient = gradient.to(edges.network.device, torch.float32)
        total = gradient.contiguous() if total is None else total.add_(gradient)
    assert total is not None
    return total
