"""Which blocks and heads are worth patching, for capture and analysis alike.

Whatever is chosen for one half of a relation's subjects is chosen on the other half, so every patch both
chooses and is judged.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import xarray as xr

from caseback.studies.facts.design import Settings
from caseback.studies.heads import Head

Half = tuple[str, bool]  # a relation, and whether these of its subjects are `held_out`
_ONSET = 0.5  # the last token's recovery from which a fact is taken to be on its way


def weighted_mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[..., block], from `weights` [..., patch] and `values` [patch, block]. What has no value is −∞."""
    total = weights @ np.isfinite(values).astype(float)
    sums = weights @ np.nan_to_num(values)
    return np.divide(sums, total, out=np.full_like(sums, -np.inf), where=total > 0)


class Choices:
    """A patch is a usable pair, one way round. A mask [patch] can stand for `weights` [..., patch]."""

    def __init__(self, captured: xr.Dataset, settings: Settings) -> None:
        self.captured, self.settings = captured, settings
        sources = captured.members.values[captured.usable.values, 0]
        self.relations, self.held_out = captured.relation.values[sources], captured.held_out.values[sources]
        self.names: list[str] = list(dict.fromkeys(self.relations.tolist()))

    def last(self, sweep: str) -> np.ndarray:
        """[patch, block]: the recovery at the last token."""
        return self.captured[sweep].sel(role="last").values.astype(float)

    def of(self, half: Half) -> np.ndarray:
        """[patch]: whether it is in that half."""
        return (self.relations == half[0]) & (self.held_out == half[1])

    def halves(self) -> Iterator[tuple[Half, np.ndarray]]:
        """Each half, with the patches [patch] that choose for it."""
        for name in self.names:
            for held_out in (False, True):
                yield (name, held_out), self.of((name, not held_out))

    def first_near(self, relation: str) -> int:
        """The first block of the stretch in which the subject and the donors are patched at every block."""
        under_way = weighted_mean(self.relations == relation, self.last("state")) >= _ONSET
        under_way[-1] = True
        return max(int(under_way.argmax()) - self.settings.lead, 0)

    def peaks(self, sweep: str) -> np.ndarray:
        """[patch]: the block at which the other half recovers most at the last token, or −1 if there is none.

        A relation too small for two halves takes the choice of the other relations.
        """
        blocks, values = np.full(len(self.relations), -1), self.last(sweep)
        for half, choosers in self.halves():
            choosers = choosers if choosers.any() else self.held_out != half[1]
            if choosers.any():
                blocks[self.of(half)] = weighted_mean(choosers, values).argmax()
        return blocks

    def head_blocks(self, choosers: np.ndarray) -> np.ndarray:
        """The blocks whose heads are tried: those whose attention recovers most in these patches.

        Where attention has no write of its own, the rise in the state's recovery stands for it.
        """
        has_write, blocks = "attention" in self.captured, self.captured.head_block.values
        gains = self.last("attention") if has_write else np.diff(self.last("state"), prepend=0)
        ranked = np.argsort(-weighted_mean(choosers, gains)[blocks], kind="stable")
        return blocks[ranked[: self.settings.head_blocks]]

    def ranked_heads(self, patches: np.ndarray, blocks: np.ndarray) -> list[Head]:
        """The heads of `blocks`, strongest first, by their mean recovery over these patches."""
        means = self.captured.head_total.sel(head_block=blocks).values[patches].mean(0)
        rows, numbers = np.unravel_index(np.argsort(-means, axis=None, kind="stable"), means.shape)
        return list(map(Head, blocks[rows].tolist(), numbers.tolist()))

    @cached_property
    def movers(self) -> dict[Half, Head]:
        """For each half, the head that recovers most on the other."""
        return {
            half: self.ranked_heads(choosers, self.head_blocks(choosers))[0]
            for half, choosers in self.halves()
            if choosers.any()
        }
