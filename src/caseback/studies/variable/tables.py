"""The held-out swaps of each task, and what the figures show of them."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from caseback.maths import clusters
from caseback.maths.intervals import Estimate
from caseback.studies.variable import design
from caseback.tasks import judging
from caseback.tasks.overview import Overview

FOLLOWED, RECOVERY = "share of answers that follow", "recovery"


class Swaps:
    """One task's capture. Only the held-out pairs whose source is answered rightly are counted."""

    def __init__(self, captured: xr.Dataset) -> None:
        self.captured, self.held = captured, judging.judged(captured)
        self.counted = design.answered(self.held)
        self.groups = self.held.group.values[self.counted]

    @property
    def trained(self) -> np.ndarray:
        """[held-out pair]: the scores that are judged."""
        return self.captured.swapped.sel(fit=design.GRADIENT, rank=self.captured.chosen_rank.item()).values

    @property
    def first(self) -> np.ndarray:
        """[held-out pair]: whether the random subspaces were swapped in it."""
        return design.control_pairs(self.captured, self.captured.sizes["control_pair"])

    @property
    def random_rates(self) -> np.ndarray:
        """[draw]: how often the answer follows each random subspace, in the `first` pairs."""
        return design.follows(self.captured["random"].values, self.held.isel(pair=self.first)).mean(0)

    @property
    def arbitrary_rates(self) -> np.ndarray:
        """[training, group]. Arbitrary answers start far from even, so to move half of the gap is enough."""
        moved = design.half_way(self.captured.arbitrary_change.values, self.held)
        return np.array([self.by_group(outcomes) for outcomes in moved.T])

    def follows(self, scores: np.ndarray) -> np.ndarray:
        """[held-out pair]: whether the answer follows."""
        return design.follows(scores, self.held)

    def by_group(self, outcomes: np.ndarray) -> np.ndarray:
        """[group]: the rate of `outcomes` [held-out pair]."""
        return clusters.by_cluster(outcomes[self.counted], self.groups)

    def share(self, scores: np.ndarray) -> Estimate:
        """How often the answer follows, with these `scores` [held-out pair]."""
        return clusters.share(self.follows(scores)[self.counted], self.groups)


@dataclass(frozen=True)
class TaskTables:
    """One task. If nothing could be measured, it has only its pairs."""

    name: str
    pairs: xr.Dataset
    overview: Overview
    counted: int = 0  # held-out pairs
    ranks: pd.DataFrame = field(default_factory=pd.DataFrame)  # measure, method, rank, value, low, high
    whole: pd.DataFrame = field(default_factory=pd.DataFrame)  # measure, value
    controls: pd.DataFrame = field(default_factory=pd.DataFrame)  # measure, method, rank, value
    arbitrary: list[tuple[str, str, float]] = field(default_factory=list)  # two words, and their rate


@dataclass(frozen=True)
class Tables:
    """By task."""

    tasks: dict[str, TaskTables]


def describe(name: str, captured: xr.Dataset, overview: Overview, measured: bool) -> TaskTables:
    """The tables of the task `name`, from its part of the capture."""
    if not measured:
        return TaskTables(name, captured, overview)
    swaps, gap = Swaps(captured), judging.gaps(judging.judged(captured)).mean()
    measures = {FOLLOWED: swaps.share, RECOVERY: lambda scores: judging.recovery(scores, captured)}
    rows = []
    for (measure, estimate), method, rank in product(
        measures.items(), design.METHODS, captured["rank"].values
    ):
        found = estimate(captured.swapped.sel(fit=method, rank=rank).values)
        rows.append((measure, method, rank, found.value, *(found.interval or (np.nan, np.nan))))
    first = swaps.held.isel(pair=swaps.first)
    random_changes = captured["random"].values - first.target.values[:, None]
    arbitrary_rates = swaps.arbitrary_rates.mean(1)
    controls = [
        (FOLLOWED, "random subspace", swaps.random_rates.mean()),
        (RECOVERY, "random subspace", random_changes.mean() / judging.gaps(first).mean()),
        (FOLLOWED, "arbitrary answers", arbitrary_rates.max()),
        (RECOVERY, "arbitrary answers", captured.arbitrary_change.values.mean(0).max() / gap),
    ]
    whole = [(measure, estimate(captured.whole.values).value) for measure, estimate in measures.items()]
    return TaskTables(
        name,
        captured,
        overview,
        len(swaps.groups),
        pd.DataFrame(rows, columns=["measure", "method", "rank", "value", "low", "high"]),
        pd.DataFrame(whole, columns=["measure", "value"]),
        pd.DataFrame(controls, columns=["measure", "method", "value"]).assign(
            rank=captured.chosen_rank.item()
        ),
        [(a, b, rate) for (a, b), rate in zip(captured.arbitrary_words.values, arbitrary_rates, strict=True)],
    )
