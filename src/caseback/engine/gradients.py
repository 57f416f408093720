"""Gradients of a pair's score at sites, and what they say that a patch there would do."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from caseback.engine.rows import Rows, Values
from caseback.network import borrowing
from caseback.trials import Site

EMBEDDING = Site("state", 0)


class Probes:
    """Zeros that are added to a run's values. The gradient at one is the gradient at those values."""

    def __init__(self) -> None:
        self.zeros: dict[object, Tensor] = {}

    def add(self, key: object, values: Tensor) -> Tensor:
        """`values`, whose gradient will be known by `key`. The model may go on to change them in place."""
        self.zeros[key] = values.new_zeros(()).expand_as(values).requires_grad_()
        return values + self.zeros[key]

    def gradients(self, scores: Tensor) -> dict[object, Tensor]:
        """Of the sum of `scores` [pair]. No row sees another, so each has the gradient of its own pair's."""
        found = torch.autograd.grad(scores, list(self.zeros.values()), torch.ones_like(scores))
        return dict(zip(self.zeros, found, strict=True))


@borrowing.borrowing
def site_effects(rows: Rows, sites: Sequence[Site], fractions: Sequence[float]) -> dict[Site, Tensor]:
    """[pair, token, unit] for each site: (the source's value − the target's) · the score's gradient.

    Tokens are the target's, from `rows.start` on. The gradient is the mean over runs whose embeddings are
    `fractions` of the way from the target's to the source's.
    """
    borrowing.leave_inference_mode()
    network, wanted = rows.network, list(dict.fromkeys([EMBEDDING, *sites]))
    steps = [
        (row, position, partner)
        for row, owner in enumerate(rows.owners)
        for position, partner in rows.pairs[owner].counterpart.items()
        if position >= rows.start
    ]
    filled = rows.flat("target", ((row, position) for row, position, _ in steps))
    taken = rows.flat("source", ((row, partner) for row, _, partner in steps))
    _, source = rows.record("source", wanted)
    _, target = rows.record("target", wanted)
    changes: Values = {}
    for site in wanted:
        own = target.pop(site)
        changes[site] = torch.zeros_like(own).index_copy_(0, filled, source.pop(site)[taken] - own[filled])

    def prepare(fraction: float, probes: Probes) -> None:
        rows.invoke_as("target", like="source" if fraction > 0.5 else "target")
        network.change(EMBEDDING, lambda states: states + (fraction * changes[EMBEDDING]).to(states))
        for site in sites:
            network.change(site, partial(probes.add, site))

    effects: dict[Site, Tensor] = {}
    for fraction in fractions:
        probes = Probes()
        gradients = probes.gradients(rows.run("target", partial(prepare, fraction, probes), gradients=True))
        for site in sites:
            products = changes[site] * gradients.pop(site).to(changes[site])
            by_unit = products.unflatten(1, (network.place(site).units, -1)).sum(-1) / len(fractions)
            effects[site] = effects[site] + by_unit if site in effects else by_unit
    return {site: by_pair(rows, own.unflatten(0, (len(rows.rows), -1))) for site, own in effects.items()}


def by_pair(rows: Rows, values: Tensor) -> Tensor:
    """[pair, ...]: the sum of `values` [row, ...] over each pair's rows."""
    if len(values) == len(rows.pairs):
        return values
    counts = [len(pair.score.leads) for pair in rows.pairs]
    return torch.stack([own.sum(0) for own in values.split(counts)])


def scores_from(rows: Rows, depth: int, states: Tensor) -> Tensor:
    """[pair]: the targets' scores, given their `states` [row × token, width] at `depth`. It has gradients."""
    network = rows.network

    def prepare() -> None:
        network.skip_blocks(range(depth))
        network.change(Site("state", depth), states.to)

    return rows.run("target", prepare, gradients=states.requires_grad)


def central_difference(function: Callable[[Tensor], Tensor], point: Tensor, step: Tensor) -> float:
    """What the gradient of `function` at `point` should give along `step`."""
    return float((function(point + step) - function(point - step)).sum()) / 2
