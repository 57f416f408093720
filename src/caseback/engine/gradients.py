"""Gradients of a pair's score at sites, and what they say that a patch there would do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from caseback.engine.rows import Loss, PairRows, Side, Values
from caseback.network import borrowing
from caseback.trials import Site

EMBEDDING = Site("state", 0)


class Probes:
    """Zeros that are added to a run's values. The gradient at one is the gradient at those values."""

    def __init__(self) -> None:
        self.zeros: dict[object, Tensor] = {}

    def add(self, key: object, values: Tensor) -> Tensor:
        """`values`, whose gradient will be known by `key`. The model may go on to change them in place."""
        if key not in self.zeros:  # A block that is recomputed comes here twice.
            self.zeros[key] = values.new_zeros(()).expand_as(values).requires_grad_()
        return values + self.zeros[key]

    def gradients(self, rows: PairRows, side: Side, prepare: Callable[[], None]) -> dict[object, Tensor]:
        """In a run where `prepare` has them added. No row sees another, so each has its own pair's."""
        found = rows.gradients(side, prepare, self.zeros.values())
        return dict(zip(self.zeros, found, strict=True))


@borrowing.borrowing
def site_effects(rows: PairRows, sites: Sequence[Site], fractions: Sequence[float]) -> dict[Site, Tensor]:
    """[pair, token, unit] for each site: (the source's value − the target's) · the score's gradient.

    Tokens are the target's, from `rows.start` on. The gradient is the mean over runs whose embeddings are
    `fractions` of the way from the target's to the source's.
    """
    borrowing.leave_inference_mode()
    changes = _changes(rows, sites)
    effects: dict[Site, Tensor] = {}
    for fraction in fractions:
        gradients = _part_way(rows, sites, changes[EMBEDDING], fraction)
        for site in sites:
            products = changes[site] * gradients.pop(site).to(changes[site])
            by_unit = products.unflatten(1, (rows.network.place(site).units, -1)).sum(-1) / len(fractions)
            effects[site] = effects[site] + by_unit if site in effects else by_unit
    return {
        site: by_pair(rows, by_token.unflatten(0, (len(rows.rows), -1))) for site, by_token in effects.items()
    }


@borrowing.borrowing
def site_gradients(rows: PairRows, site: Site, fractions: Sequence[float]) -> Tensor:
    """[pair, token, width]: the gradient that `site_effects` takes at a whole `site`."""
    borrowing.leave_inference_mode()
    step = _changes(rows, [])[EMBEDDING]
    mean = torch.stack([_part_way(rows, [site], step, f)[site].float() for f in fractions]).mean(0)
    return by_pair(rows, mean.unflatten(0, (len(rows.rows), -1)))


def _changes(rows: PairRows, sites: Sequence[Site]) -> Values:
    """The source's values less the target's, at `sites` and at the embeddings."""
    wanted = list(dict.fromkeys([EMBEDDING, *sites]))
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
        baseline = target.pop(site)
        changes[site] = torch.zeros_like(baseline).index_copy_(
            0, filled, source.pop(site)[taken] - baseline[filled]
        )
    return changes


def _part_way(rows: PairRows, sites: Sequence[Site], step: Tensor, fraction: float) -> dict[object, Tensor]:
    """The gradients at `sites`, with the targets' embeddings moved by a `fraction` of the `step`."""
    probes = Probes()

    def prepare() -> None:
        rows.invoke_as("target", like="source" if fraction > 0.5 else "target")
        rows.network.change(EMBEDDING, lambda states: states + (fraction * step).to(states))
        for site in sites:
            rows.network.change(site, partial(probes.add, site))

    return probes.gradients(rows, "target", prepare)


def by_pair(rows: PairRows, values: Tensor) -> Tensor:
    """[pair, ...]: the sum of `values` [row, ...] over each pair's rows."""
    if len(values) == len(rows.pairs):
        return values
    counts = [len(pair.score.leads) for pair in rows.pairs]
    return torch.stack([of_pair.sum(0) for of_pair in values.split(counts)])


@dataclass(frozen=True)
class FromDepth:
    """The targets' runs from states [row × token, width] at `depth`. It `skips` the blocks below, or not."""

    rows: PairRows
    depth: int
    skips: bool

    def scores(self, states: Tensor) -> Tensor:
        """[pair]"""
        return self.rows.run("target", partial(self._put, states))

    def gradient(self, states: Tensor, loss: Loss = torch.sum) -> Tensor:
        """Of the `loss` of the scores, at `states`."""
        leaf = states.detach().requires_grad_()
        return self.rows.gradients("target", partial(self._put, leaf), [leaf], loss)[0]

    def _put(self, states: Tensor) -> None:
        self.rows.network.skip_blocks(range(self.depth if self.skips else 0))
        self.rows.network.change(Site("state", self.depth), states.to)


def central_difference(function: Callable[[Tensor], Tensor], point: Tensor, step: Tensor) -> float:
    """What the gradient of `function` at `point` should give along `step`."""
    return float((function(point + step) - function(point - step)).sum()) / 2
