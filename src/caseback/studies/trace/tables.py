"""What the figures and the section show of each task. Effects are shares of the mean gap."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import xarray as xr

from caseback.maths import clusters
from caseback.maths.intervals import Estimate
from caseback.studies.heads import Head
from caseback.studies.trace.design import KINDS, HeadSet
from caseback.tasks import judging

NAMES = {
    "state": "state",
    "attention": "attention",
    "mlp": "MLP",
    "head": "outputs",
    "query": "queries",
    "key": "keys",
    "value": "values",
    "neuron": "neurons",
}
MOST_NEURONS = 300  # in a figure


@dataclass(frozen=True)
class UnitSet:
    """Heads or neurons that were patched together."""

    members: list[Head]  # strongest first
    sizes: pd.DataFrame  # size, recovery, low, high
    random: np.ndarray  # [draw]: the recovery of each random set

    @property
    def names(self) -> list[str]:
        """As in "9.6"."""
        return list(map(str, self.members))


@dataclass(frozen=True)
class Agreement:
    """How attribution compares with exact patches, over the units of one kind that had both."""

    kind: str
    count: int
    correlation: float | None
    largest_error: float


@dataclass(frozen=True)
class TaskTables:
    """One task. If nothing could be measured, it has only its pairs."""

    name: str
    pairs: xr.Dataset
    overview: judging.Overview
    named: list[str]  # the plan's sets of heads for this task
    mapped: int = 0
    spans: pd.DataFrame = field(default_factory=pd.DataFrame)  # part, block, span, label, recovery, low, high
    units: pd.DataFrame = field(default_factory=pd.DataFrame)  # kind, block, unit, estimate, exact
    agreement: list[Agreement] = field(default_factory=list)
    sets: dict[str, UnitSet] = field(default_factory=dict)  # "heads", "neurons" and "named.NAME"


@dataclass(frozen=True)
class Tables:
    """By task."""

    tasks: dict[str, TaskTables]


def describe(name: str, captured: xr.Dataset, head_sets: Mapping[str, HeadSet]) -> TaskTables:
    """The tables of the task `name`, from its part of the capture."""
    named = [key for key, head_set in head_sets.items() if head_set.task == name]
    tables = TaskTables(name, captured, judging.overview(captured), named)
    if judging.obstacle(captured):
        return tables
    units, keys = _units(captured), ["heads", "neurons", *(f"named.{key}" for key in named)]
    return replace(
        tables,
        mapped=captured.sizes["mapped"],
        spans=_spans(captured),
        units=units,
        agreement=[_agreement(str(kind), rows) for kind, rows in units.dropna().groupby("kind", sort=False)],
        sets={key: _unit_set(captured, key) for key in keys if f"{key}_members" in captured},
    )


def random_recoveries(captured: xr.Dataset, key: str) -> np.ndarray:
    """[draw]: the recovery of each random set that stands beside the set `key`."""
    held = judging.judged(captured)
    return (captured[f"{key}_random"].values.mean(0) - held.target.values.mean()) / judging.gaps(held).mean()


def _spans(captured: xr.Dataset) -> pd.DataFrame:
    mapped, rows = captured.isel(pair=captured.is_mapped.values), []
    gaps, groups, effects = judging.gaps(mapped), mapped.group.values, captured.span_effect.values
    parts, spans, tokens = captured["part"].values, captured.span.values, captured.span_tokens.values
    for part, block, span in np.argwhere(np.isfinite(effects[0])):
        label = f"{spans[span]} ({tokens[span]})" if tokens[span] else spans[span]
        found = clusters.ratio(effects[:, part, block, span], gaps, groups)
        rows.append((NAMES[parts[part]], block, spans[span], label, *_with_interval(found)))
    return pd.DataFrame(rows, columns=["part", "block", "span", "label", "recovery", "low", "high"])


def _units(captured: xr.Dataset) -> pd.DataFrame:
    """Every head, and of the neurons those with the largest estimates or an exact patch."""
    gap, rows = judging.gaps(captured)[~captured.held_out.values].mean(), []
    for kind in (kind for kind in KINDS if f"{kind}_exact" in captured):
        exact = captured[f"{kind}_exact"].values / gap
        estimate = (
            captured[f"{kind}_estimate"].values / gap if f"{kind}_estimate" in captured else exact * np.nan
        )
        shown = np.isfinite(estimate)
        if kind == "neuron":
            shown = abs(estimate) >= np.sort(abs(estimate[shown]))[-MOST_NEURONS:][0]
        for block, unit in np.argwhere(shown | np.isfinite(exact)):
            rows.append((NAMES[kind], block, unit, estimate[block, unit], exact[block, unit]))
    return pd.DataFrame(rows, columns=["kind", "block", "unit", "estimate", "exact"])


def _agreement(kind: str, rows: pd.DataFrame) -> Agreement:
    varies = len(rows) > 2 and rows.estimate.std() > 0 and rows.exact.std() > 0
    correlation = float(rows.estimate.corr(rows.exact)) if varies else None
    return Agreement(kind, len(rows), correlation, float((rows.estimate - rows.exact).abs().max()))


def _unit_set(captured: xr.Dataset, key: str) -> UnitSet:
    members = [Head(block, number) for block, number in captured[f"{key}_members"].values.tolist()]
    scores = {len(members): captured[f"{key}_patched"].values}
    if f"{key}_growing" in captured:
        scores = (
            dict(
                zip(captured[f"{key}_size"].values.tolist(), captured[f"{key}_growing"].values.T, strict=True)
            )
            | scores
        )
    rows = [(size, *_with_interval(judging.recovery(scores[size], captured))) for size in sorted(scores)]
    sizes = pd.DataFrame(rows, columns=["size", "recovery", "low", "high"])
    return UnitSet(members, sizes, random_recoveries(captured, key))


def _with_interval(found: Estimate) -> tuple[float, float, float]:
    return found.value, *(found.interval or (np.nan, np.nan))
