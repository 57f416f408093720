"""Scores as a differentiable function of some states, which is what training a subspace needs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from caseback.engine.gradients import scores_from
from caseback.engine.rows import Rows, batches
from caseback.errors import CasebackError
from caseback.methods.pairs import Aligned
from caseback.methods.token_pairs import token_pairs
from caseback.model.model import Model
from caseback.trials import Site


class Swap:
    """One batch of `pairs`. `source` and `target` [edited position, width] are their states, in order."""

    def __init__(self, rows: Rows, depth: int, positions: Sequence[Sequence[int]]) -> None:
        self.pairs, self._rows, self._depth = rows.indices, rows, depth
        site = Site("state", depth)
        self._states = rows.record("target", [site])[1][site]
        edited = [
            (owner, position) for owner, index in enumerate(self.pairs) for position in positions[index]
        ]
        # A pair whose answers part early has several rows, which are alike until then.
        copies = [
            (number, row, position)
            for number, (owner, position) in enumerate(edited)
            for row, own in enumerate(rows.owners)
            if own == owner
        ]
        self._numbers = [number for number, _, _ in copies]
        self._filled = rows.flat("target", ((row, position) for _, row, position in copies))
        firsts = [(rows.owners.index(owner), position) for owner, position in edited]
        partners = [(rows.owners.index(owner), rows.pairs[owner].counterpart[at]) for owner, at in edited]
        self.target = self._states[rows.flat("target", firsts)]
        self.source = rows.record("source", [site])[1][site][rows.flat("source", partners)]

    def scores(self, states: Tensor) -> Tensor:
        """[pair]: the targets' scores with `states` [edited position, width] put in, and their gradient."""
        edited = torch.index_copy(self._states, 0, self._filled, states[self._numbers].to(self._states))
        return scores_from(self._rows, self._depth, edited)


def state_swaps(
    model: Model,
    matches: Sequence[Aligned],
    depth: int,
    positions: Sequence[Sequence[int]],
    tokens: int | None = None,
) -> list[Swap]:
    """Batches of about `tokens` each, in which pair i's target is edited at `depth` and `positions[i]`.

    They can be scored any number of times. Each time skips the blocks below `depth`, and the positions before
    the first edit or difference.
    """
    model.keep_up()
    pairs = []
    for pair, own in zip(token_pairs(model, matches), positions, strict=True):
        if not own or len(set(own)) < len(own) or not set(own) <= set(pair.counterpart):
            raise CasebackError(
                f"A swap needs distinct positions with counterparts, and {list(own)} are not. "
                f"Use some of {list(pair.counterpart)}."
            )
        pairs.append(pair._replace(start=min(pair.start, *own)))
    return [Swap(rows, depth, positions) for rows in batches(model.network, pairs, tokens)]
