"""Scores as a differentiable function of some states, which is what training a subspace needs."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from caseback.engine.batching import Room, batches
from caseback.engine.gradients import FromDepth
from caseback.engine.rows import PairRows
from caseback.errors import CasebackError
from caseback.methods.pairs import Aligned
from caseback.methods.token_pairs import token_pairs
from caseback.model.model import Model
from caseback.trials import Site

# From states [edited position, width] of the sources and of the targets, to those that the targets then have.
Move = Callable[[Tensor, Tensor], Tensor]
Losses = Callable[[list[int], Tensor], Tensor]  # [pair], from some pairs' indices and their scores


class _Prepared:
    """Some pairs' unedited states at the depth of `runs`, and where among those the edits go."""

    def __init__(self, runs: FromDepth, positions: Sequence[Sequence[int]]) -> None:
        self.runs, rows, site = runs, runs.rows, Site("state", runs.depth)
        self._states = rows.record("target", [site])[1][site]
        # A pair whose answers part early has several rows, which are alike until then.
        edited = [
            (row, position, rows.pairs[owner].counterpart[position])
            for row, owner in enumerate(rows.owners)
            for position in positions[rows.indices[owner]]
        ]
        self._filled = rows.flat("target", ((row, position) for row, position, _ in edited))
        taken = rows.flat("source", ((row, partner) for row, _, partner in edited))
        self._source = rows.record("source", [site])[1][site][taken]

    def moved(self, move: Move) -> Tensor:
        """[row × token, width]: the targets' states after `move`."""
        return self._states.index_copy(0, self._filled, move(self._source, self._states[self._filled]))


class Swap:
    """One batch of `pairs`. If it is split to fit in memory, it gives the same gradient."""

    def __init__(self, rows: PairRows, room: Room, prepare: Callable[[PairRows], _Prepared]) -> None:
        self.pairs, self._rows, self._room, self._prepare = rows.indices, rows, room, prepare
        self._prepared: dict[tuple[int, ...], _Prepared] = {}

    def gradient(self, move: Move, leaf: Tensor, losses: Losses) -> Tensor:
        """At `leaf`, on which `move` depends, of the mean over pairs of `losses(pairs, scores)` [pair]."""

        def of_part(rows: PairRows) -> Tensor:
            if (key := tuple(rows.indices)) not in self._prepared:
                self._prepared[key] = self._prepare(rows)
            part = self._prepared[key]
            with torch.enable_grad():
                states = part.moved(move)
            at_states = part.runs.gradient(states, lambda scores: losses(rows.indices, scores).sum())
            return torch.autograd.grad(states, leaf, at_states / len(self.pairs))[0]

        return torch.stack([found for _, found in self._room.results(of_part, self._rows)]).sum(0)


def state_swaps(
    model: Model, matches: Sequence[Aligned], depth: int, positions: Sequence[Sequence[int]]
) -> list[Swap]:
    """Batches in which pair i's target is edited at `depth` and `positions[i]`.

    They can be run any number of times. Where the model allows it, each time skips the blocks below `depth`,
    and the positions before the first edit or difference.
    """
    model.keep_up()
    pairs = []
    for pair, swapped in zip(token_pairs(model, matches), positions, strict=True):
        if not swapped or len(set(swapped)) < len(swapped) or not set(swapped) <= set(pair.counterpart):
            raise CasebackError(
                f"A swap needs distinct positions with counterparts, and {list(swapped)} are not. "
                f"Use some of {list(pair.counterpart)}."
            )
        pairs.append(pair._replace(start=min(pair.start, *swapped)))
    room, skips = model.gradients.room("sites"), model.gradients.skips_blocks()
    room.require(pairs)

    def prepare(rows: PairRows) -> _Prepared:
        return _Prepared(FromDepth(rows, depth, skips), positions)

    return [Swap(rows, room, prepare) for rows in batches(model.network, pairs)]
