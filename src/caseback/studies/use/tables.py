"""What the figures and the section show of the edits to each cycle."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from caseback.clocks import units
from caseback.clocks.schema import Cycle
from caseback.clocks.steps import PLAIN, label
from caseback.maths.intervals import FEWEST_ITEMS, Estimate
from caseback.studies.use.kinds import EDITS, JUDGED, PLANES, EditKind


@dataclass(frozen=True)
class Outcomes:
    """One kind of edit in one test: the shares with each outcome, weighing each wording alike."""

    test: str
    kind: EditKind
    depths: list[int]
    trials: int
    followed: Estimate
    unchanged: float
    other: float
    size: float | None  # its mean norm, over that of the edit that the test judges


@dataclass(frozen=True)
class Planes:
    """The `count`th best Fourier plane: how often the answer follows it alone, and with the better ones."""

    count: int
    harmonic: str  # such as "2", or "2 or 3" if the folds rank them differently
    alone: Estimate  # in the samples that rank the planes
    together: Estimate


@dataclass(frozen=True)
class Wrapping:
    """How often the answer follows one edit, in pushes that pass the end of the cycle and in the rest."""

    kind: EditKind
    within: Estimate | None
    past: Estimate | None


@dataclass(frozen=True)
class CycleEdits:
    """The edits to one cycle, at the judged `depths` of its folds and at that of `midturn`."""

    depths: list[int]
    midturn: int | None
    shifts: list[str]  # the labels of the kinds of prompt that were edited
    edits: list[Outcomes]
    by_k: pd.DataFrame  # test, edit, k, outcome, trials
    curves: dict[str, dict[int, Estimate]]  # by edit and depth, the share that follow
    trials: pd.DataFrame  # all that count, with their prompts' columns
    curve_trials: int  # at each depth
    planes: list[Planes]
    wrapping: list[Wrapping]


@dataclass(frozen=True)
class Tables:
    """By cycle. One with no edited prompt has None."""

    cycles: Mapping[str, CycleEdits | None]


def describe(trials: pd.DataFrame, depths: list[int], cycle: Cycle) -> CycleEdits:
    """From one cycle's trials, and the depths at which it is judged."""
    at_depth, curves = trials[trials.test.isin(JUDGED)], trials[trials.test == "curve"]
    middle = at_depth.depth[at_depth.test == "midturn"]
    plain_first = sorted(trials.steps.unique(), key=lambda steps: steps != PLAIN)
    return CycleEdits(
        depths=depths,
        midturn=int(middle.iloc[0]) if len(middle) else None,
        shifts=[label(steps) for steps in plain_first],
        edits=[
            _outcomes(test, kind, at_depth[at_depth.test == test])
            for test in JUDGED
            if test in set(at_depth.test)
            for kind in EDITS[test]
        ],
        by_k=at_depth.groupby(["test", "edit", "k", "outcome"]).size().reset_index(name="trials"),
        curves={
            edit: {depth: _sampled(here) for depth, here in of_edit.groupby("depth")}
            for edit, of_edit in curves.groupby("edit", sort=False)
        },
        trials=trials,
        curve_trials=int(curves.groupby(["edit", "depth"]).size().max()) if len(curves) else 0,
        planes=_planes(trials),
        wrapping=[
            _wrapping(kind, edited, cycle)
            for test, kind in JUDGED.items()
            if test != "midturn" and len(edited := trials[(trials.test == test) & (trials.edit == kind.name)])
        ],
    )


def _sampled(trials: pd.DataFrame) -> Estimate:
    """The share that is followed. A few wordings give an interval as wide as the figure, so they get none."""
    share = units.share(trials.followed, trials)
    return share if units.count(trials) >= FEWEST_ITEMS else Estimate(share.value)


def _planes(trials: pd.DataFrame) -> list[Planes]:
    rotations, found = trials[trials.edit == PLANES.name], []
    alone, sets = rotations[rotations.test == "plane"], rotations[rotations.test != "plane"]
    if sets.empty:
        return []
    ranks = sets.planes.str.split()
    for count, together in sets.assign(last=ranks.str[-1]).groupby(ranks.str.len()):
        added = together.groupby("fold")["last"].first()
        # Each fold's planes were ranked in the other.
        single = alone[alone.planes == (1 - alone.fold).map(added)]
        if len(single):
            shares = _sampled(single), units.share(together.followed, together)
            found.append(Planes(count, " or ".join(added.unique()), *shares))
    return found


def _wrapping(kind: EditKind, trials: pd.DataFrame, cycle: Cycle) -> Wrapping:
    wraps = cycle.wraps((trials.start + trials["shift"]).to_numpy(), trials.k.to_numpy())
    sides = (trials[wraps == side] for side in (False, True))
    return Wrapping(kind, *(units.share(side.followed, side) if len(side) else None for side in sides))


def _outcomes(test: str, kind: EditKind, trials: pd.DataFrame) -> Outcomes:
    edited = trials[trials.edit == kind.name]
    judged_size = trials["size"][trials.edit == JUDGED[test].name].mean()
    return Outcomes(
        test,
        kind,
        depths=sorted(set(edited.depth)),
        trials=len(edited),
        followed=units.share(edited.followed, edited),
        unchanged=units.rates(edited.outcome == "unchanged", edited).mean(),
        other=units.rates(edited.outcome == "other", edited).mean(),
        size=round(edited["size"].mean() / judged_size, 2) if judged_size else None,
    )
