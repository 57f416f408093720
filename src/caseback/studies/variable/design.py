"""Where the swap is made, which rank is chosen, and when an answer follows, for capture and analysis."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from caseback.inputs.checking import Table
from caseback.tasks.judging import judged

METHODS = MEANS, PROBE, GRADIENT = "difference of means", "probe", "gradient"
_NEARLY = 0.05  # A smaller rank is chosen if its recovery is within this of the best one's.
_CHECKING = 4  # One choosing group in so many is kept out of the fit, to choose the rank.


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    pairs: int
    ranks: list[int]
    earliest: float
    latest: float
    steps: int
    batch: int
    draws: int
    control_pairs: int
    arbitrary: int


class SwapPlace(NamedTuple):
    """The states that are swapped."""

    depth: int
    span: str


def best_place(traced: xr.Dataset, settings: Settings) -> SwapPlace:
    """Where the whole state recovers most, in one task of the capture of `trace`."""
    effects = traced.span_effect.sel(part="state").mean("mapped")
    blocks = effects.sizes["block"]
    first, last = (max(round(share * blocks), 1) for share in (settings.earliest, settings.latest))
    within = effects.values[first - 1 : last]  # A block's output is the depth after it.
    row, column = np.unravel_index(within.argmax(), within.shape)
    return SwapPlace(first + int(row), str(effects.span.values[column]))


def checking(groups: np.ndarray) -> np.ndarray:
    """[pair]: whether each of the choosing pairs, with these `groups`, is kept to choose the rank."""
    return np.isin(groups, list(dict.fromkeys(groups))[1::_CHECKING])


def chosen_rank(changes: np.ndarray, gaps: np.ndarray, ranks: list[int]) -> int:
    """The least rank that does nearly as well as any, from the scores' `changes` [pair, rank].

    A pair gets no credit for passing its own gap, or a few large moves could hide many failures.
    """
    recovery = np.clip(changes / gaps[:, None], 0, 1).mean(0)
    return min(
        rank for rank, recovered in zip(ranks, recovery, strict=True) if recovered >= recovery.max() - _NEARLY
    )


def answered(captured: xr.Dataset) -> np.ndarray:
    """[pair]: whether the source itself gives an answer to follow."""
    return captured.source.values > np.maximum(captured.target.values, 0)


def control_pairs(captured: xr.Dataset, count: int) -> np.ndarray:
    """[held-out pair]: whether it is one of the first `count` that are `answered`, where random swaps run."""
    counted = answered(judged(captured))
    return counted & (counted.cumsum() <= count)


def half_way(changes: np.ndarray, captured: xr.Dataset) -> np.ndarray:
    """[pair, ...]: whether a score's `changes` [pair, ...] are more than half of the pair's gap."""
    return ((captured.source.values - captured.target.values) / 2 < changes.T).T


def follows(scores: np.ndarray, captured: xr.Dataset) -> np.ndarray:
    """[pair, ...]: whether the swapped `scores` prefer the source's answer, and have come half way.

    The first alone would count a target that happened to prefer that answer already.
    """
    return (scores > 0) & half_way((scores.T - captured.target.values).T, captured)
