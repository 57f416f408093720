"""What the figures and the section show of the edits to each cycle."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from caseback.clocks.steps import PLAIN, label
from caseback.clocks.units import Unit
from caseback.maths.intervals import Estimate
from caseback.studies.use.kinds import EDITS, JUDGED, Kind


@dataclass(frozen=True)
class Outcomes:
    """One kind of edit in one test: the shares with each outcome, weighing each unit alike."""

    test: str
    kind: Kind
    depth: int
    trials: int
    followed: Estimate
    unchanged: float
    other: float
    size: float | None  # its mean norm, over that of the edit that the test judges


@dataclass(frozen=True)
class CycleEdits:
    """The edits to one cycle, at the judged `depth` and at that of `midturn`."""

    depth: int
    midturn: int | None
    shifts: list[str]  # the labels of the kinds of prompt that were edited
    edits: list[Outcomes]
    by_k: pd.DataFrame  # test, edit, k, outcome, trials
    curves: dict[str, dict[int, Estimate]]  # by edit and depth, the share that follow
    trials: pd.DataFrame  # all that count, with their prompts' columns
    curve_trials: int  # at each depth


@dataclass(frozen=True)
class Tables:
    """By cycle. One with no edited prompt has None."""

    cycles: Mapping[str, CycleEdits | None]


def describe(trials: pd.DataFrame, judged: int, unit: Unit) -> CycleEdits:
    """From one cycle's trials, the depth at which it is judged, and the unit of the intervals."""
    at_depth, curves = trials[trials.test != "curve"], trials[trials.test == "curve"]
    middle = at_depth.depth[at_depth.test == "midturn"]
    plain_first = sorted(trials.steps.unique(), key=lambda steps: steps != PLAIN)
    return CycleEdits(
        depth=judged,
        midturn=int(middle.iloc[0]) if len(middle) else None,
        shifts=[label(steps) for steps in plain_first],
        edits=[
            _outcomes(test, kind, at_depth[at_depth.test == test], unit)
            for test in JUDGED
            if test in set(at_depth.test)
            for kind in EDITS[test]
        ],
        by_k=at_depth.groupby(["test", "edit", "k", "outcome"]).size().reset_index(name="trials"),
        curves={
            edit: {depth: unit.share(here.followed, here) for depth, here in own.groupby("depth")}
            for edit, own in curves.groupby("edit", sort=False)
        },
        trials=trials,
        curve_trials=int(curves.groupby(["edit", "depth"]).size().max()) if len(curves) else 0,
    )


def _outcomes(test: str, kind: Kind, trials: pd.DataFrame, unit: Unit) -> Outcomes:
    own = trials[trials.edit == kind.name]
    judged_size = trials["size"][trials.edit == JUDGED[test].name].mean()
    return Outcomes(
        test,
        kind,
        depth=int(own.depth.iloc[0]),
        trials=len(own),
        followed=unit.share(own.followed, own),
        unchanged=unit.rates(own.outcome == "unchanged", own).mean(),
        other=unit.rates(own.outcome == "other", own).mean(),
        size=own["size"].mean() / judged_size if judged_size else None,
    )
