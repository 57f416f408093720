"""What the section and the figures show beside the claims."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from caseback.maths import components, orderings
from caseback.studies.manifolds.design import BASE, NUMBERS, Layout, OrderedSet


@dataclass(frozen=True)
class NumberLine:
    """What is shown of the numbers alone."""

    read: dict[int, np.ndarray]  # by depth, the value read for each number with its decade held out
    digits: pd.DataFrame  # series, depth, value
    periods: pd.DataFrame  # period, depth, and its share `before` and `after` removing the last digit
    ridge: float  # the read-out's penalty
    chance: float = 1 / BASE  # of guessing a digit


@dataclass(frozen=True)
class SetTables:
    """One set, whose claim is `id`. What could not be measured is empty, or None."""

    id: str
    set: OrderedSet
    depth: int = 0  # at which the figure opens
    planes: dict[int, np.ndarray] = field(default_factory=dict)  # by depth, the words [word, 2]
    scores: pd.DataFrame | None = None  # series, depth, value
    holds: list[int] = field(default_factory=list)  # the depths at which both controls are beaten
    fits: pd.DataFrame | None = None  # as `scores`: for a line, both ways of scoring it
    line: NumberLine | None = None


@dataclass(frozen=True)
class Tables:
    """The sets of words by name, and the numbers."""

    sets: dict[str, SetTables]
    numbers: SetTables | None
    read: xr.Dataset  # the capture

    @property
    def splits_numbers(self) -> bool:
        """Whether the tokenizer does: numbers of two digits then end later in a carrier than those of one."""
        ends = self.read.position.values[self.read["set"].values == NUMBERS][: BASE**2]
        return bool(np.median(ends[BASE:]) > np.median(ends[:BASE]))


def planes(layouts: Mapping[int, Layout], ring: bool) -> dict[int, np.ndarray]:
    """By depth, the held-out words [word, 2], turned or flipped to move little from depth to depth."""
    flat = np.array([layout.shown[:, :2] for layout in layouts.values()])
    return dict(zip(layouts, components.steadied(flat, turn=ring), strict=True))


def periods(layouts: Mapping[int, Layout]) -> pd.DataFrame:
    """By depth and period, the share of the numbers' variance about their line."""
    frames = []
    for depth, layout in layouts.items():
        before = orderings.period_shares(layout.shown)
        after = orderings.period_shares(layout.shown, without=BASE)
        lengths = len(layout.shown) / np.arange(1, len(before) + 1)
        frames.append(pd.DataFrame({"period": lengths, "before": before, "after": after, "depth": depth}))
    return pd.concat(frames)


def by_depth(depths: list[int], curves: Mapping[str, Iterable]) -> pd.DataFrame:
    """`series`, `depth` and `value`, from each named curve's values at `depths`."""
    return pd.concat(
        pd.DataFrame({"series": name, "depth": depths, "value": list(values)})
        for name, values in curves.items()
    )
