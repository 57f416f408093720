"""What the figures and the section show of each task. Effects are shares of the mean gap."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from caseback.maths import clusters
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.heads import Head
from caseback.studies.trace.design import KINDS, head_sets
from caseback.tasks import judging
from caseback.tasks.overview import Overview, overview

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
    alone: pd.DataFrame  # for each member: block, number, and its recovery's `estimate` and `exact` value
    sizes: pd.DataFrame  # size, recovery, low, high
    random: np.ndarray  # [draw]: the recovery of each random set

    @property
    def names(self) -> list[str]:
        """As in "9.6"."""
        return list(map(str, self.members))

    @property
    def neuron_names(self) -> list[str]:
        """In words, since "4.1657" would read as a decimal."""
        return [f"neuron {number} of block {block}" for block, number in self.members]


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
    overview: Overview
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


def describe(name: str, captured: xr.Dataset, setup: Setup) -> TaskTables:
    """The tables of the task `name`, from its part of the capture."""
    named = [key for key, head_set in head_sets(setup).items() if head_set.task == name]
    tables = TaskTables(name, captured, overview(captured, setup, name), named)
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


def on_control_pairs(captured: xr.Dataset, key: str) -> tuple[float, np.ndarray]:
    """The recovery of the set `key` on the pairs of its control, and [draw] that of each random set."""
    first = judging.control_pairs(captured)
    scores = np.column_stack([first[f"{key}_patched"], captured[f"{key}_random"]]).mean(0)
    recoveries = (scores - first.target.values.mean()) / judging.gaps(first).mean()
    return float(recoveries[0]), recoveries[1:]


def rows_of(tables: Tables) -> dict[str, xr.Dataset]:
    """For export: the heads and the neurons that were judged, strongest first, with their recoveries."""
    rows = {}
    for (name, task), kind in product(tables.tasks.items(), ("head", "neuron")):
        if chosen := task.sets.get(f"{kind}s"):
            frame = chosen.alone.rename(columns={"number": kind}).rename_axis(f"{name}.{kind}")
            rows[f"{name}.{kind}"] = frame.to_xarray()
    return rows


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
    rows = []
    for kind in (kind for kind in KINDS if f"{kind}_exact" in captured):
        estimate, exact = _alone(captured, kind)
        shown = np.isfinite(estimate)
        if kind == "neuron":
            shown = abs(estimate) >= np.sort(abs(estimate[shown]))[-MOST_NEURONS:][0]
        for block, unit in np.argwhere(shown | np.isfinite(exact)):
            rows.append((NAMES[kind], block, unit, estimate[block, unit], exact[block, unit]))
    return pd.DataFrame(rows, columns=["kind", "block", "unit", "estimate", "exact"])


def _alone(captured: xr.Dataset, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """[block, unit]: each one's recovery on the choosing pairs, by attribution and by a patch, or NaN."""
    gap, exact = judging.gaps(captured)[~captured.held_out.values].mean(), captured[f"{kind}_exact"]
    return captured.get(f"{kind}_estimate", exact * np.nan).values / gap, exact.values / gap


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
    block, number = captured[f"{key}_members"].values.T
    estimate, exact = (
        grid[block, number] for grid in _alone(captured, "neuron" if key == "neurons" else "head")
    )
    alone = pd.DataFrame({"block": block, "number": number, "estimate": estimate, "exact": exact})
    return UnitSet(members, alone, sizes, on_control_pairs(captured, key)[1])


def _with_interval(found: Estimate) -> tuple[float, float, float]:
    return found.value, *(found.interval or (np.nan, np.nan))
