"""What the figures and the section show of each cycle's turns. Angles here are degrees."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.claims.plan import Claim
from caseback.clocks import units
from caseback.clocks.cycles import sample_line
from caseback.clocks.hands import Hands
from caseback.clocks.judged import Judged
from caseback.clocks.schema import Cycle
from caseback.clocks.steps import label, parts
from caseback.maths import intervals, schedules, turning
from caseback.maths.intervals import Estimate


@dataclass(frozen=True)
class Answered:
    """The shares of one format's prompts that are answered, for each kind of shift."""

    line: str  # one of its shifted prompts
    shares: list[float | None]  # None where it was not asked the shift


@dataclass(frozen=True)
class Timing:
    """When one shift's turn is made: between the depths `before` and `after`. See `schedules.Schedule`."""

    label: str
    before: int
    after: int
    own_blocks: float
    manner: str
    least_radius: float  # of the median prompt, while it turns


@dataclass(frozen=True)
class TwoSteps:
    """The shares of one pair of steps that land on, and answer, their sum and their second step alone."""

    label: str
    landed: float
    answered: float
    landed_second: float
    answered_second: float


@dataclass(frozen=True)
class Wrapping:
    """The prompts of one shift that pass the end of the cycle, or those that do not."""

    label: str
    wraps: bool
    prompts: int
    answered: float
    landed: float
    arrival: int | None  # the depth from which half of them land, up to the judged one


@dataclass(frozen=True)
class Turns:
    """The turns of a cycle that has a face at `depth`, where its step is judged."""

    hands: Hands  # of each shift, the prompts that count or, if none does, all that were asked
    asked: Hands  # every shifted prompt
    judged: Mapping[str, Judged]  # by the kind of claim, such as "land"
    values: list[str]
    depth: int
    means: pd.DataFrame  # for each `steps` and `depth`: see `_through_depth`
    passing: list[str]  # the single `steps` that are answered well enough
    timed_from: float  # the shares of a turn's final size between which it is timed
    timed_to: float
    timings: list[Timing]
    doubles: list[TwoSteps]
    wrapping: list[Wrapping]


@dataclass(frozen=True)
class CycleTables:
    """One cycle. `turns` is None if it has no face."""

    shifts: list[str]  # their labels, the plain statement first
    overall: list[float]  # the share of each that is answered
    answered: list[Answered]
    turns: Turns | None


@dataclass(frozen=True)
class Tables:
    """By cycle. One that has no shifted prompts has None."""

    cycles: Mapping[str, CycleTables | None]


def describe(
    hands: Hands, stated: pd.DataFrame, claim: Claim, cycle: Cycle, judged: Mapping[str, Judged]
) -> CycleTables | None:
    """`stated` has all the plain prompts. `claim` is `turns.land`, with the gate and the timing."""
    if hands.table.empty:
        return None
    asked = pd.concat([hands.table, stated])
    shares = asked.pivot_table("correct", "format", "steps")
    answered = [
        Answered(
            sample_line(asked[asked["format"] == index]),
            [None if np.isnan(share) else share for share in by_shift],
        )
        for index, by_shift in shares[list(hands.accuracy)].iterrows()
    ]
    turns = _turns(hands, claim, cycle, judged) if "land" in judged else None
    overall = asked.groupby("steps").correct.mean()[list(hands.accuracy)].tolist()
    return CycleTables(list(map(label, hands.accuracy)), overall, answered, turns)


def whole_turn(hands: Hands, depth: int) -> Estimate:
    """The mean turn of prompts that have one shift, with their start left in. Each wording weighs alike."""
    labels, turns = units.labels(hands.table), np.angle(hands.moves[:, depth])
    return intervals.mean(np.degrees(turning.by_label(turns, labels, hands.ideals[0])))


def _turns(asked: Hands, claim: Claim, cycle: Cycle, judged: Mapping[str, Judged]) -> Turns:
    kinds, landing = asked.singles + asked.doubles, judged["land"]
    hands = asked.only(np.concatenate([asked.shown([steps], claim.gates["shift"]) for steps in kinds]))
    passing = (
        landing.table.steps.unique().tolist() if claim.gates["wordings"].met_by(landing.wordings) else []
    )
    depth = judged.get("step", landing).fit.depth
    timings = [_timing(hands, steps, depth, claim) for steps in kinds]
    return Turns(
        hands,
        asked,
        judged,
        cycle.values,
        depth,
        means=pd.concat(
            [_through_depth(hands.only(hands.rows([steps]))) for steps in kinds], ignore_index=True
        ),
        passing=passing,
        timed_from=claim.parameters["from"],
        timed_to=claim.parameters["to"],
        timings=[timing for timing in timings if timing is not None],
        doubles=[
            _two_steps(hands, steps, judged["compose"]) for steps in hands.doubles if "compose" in judged
        ],
        wrapping=[row for steps in passing for row in _wrapping(landing, steps, cycle)],
    )


def _through_depth(hands: Hands) -> pd.DataFrame:
    """For prompts that have one shift. Each wording weighs alike, as it does in the claims."""
    depths, steps, labels = hands.face.depths, hands.table.steps.iloc[0], units.labels(hands.table)
    moves, weights = hands.moves[:, depths], 1 / np.bincount(labels)[labels]
    by_prompt = {
        "moved": hands.moved * 360 / hands.count,
        "landed": hands.landings == hands.results[:, None],
        **{name: getattr(hands.blend, name) for name in ("start", "result", "mixture", "rotation")},
    }
    return pd.DataFrame(
        {
            "steps": steps,
            "label": label(steps),
            "depth": depths,
            "answered": np.average(hands.table.correct, weights=weights),
            "ideal": np.degrees(hands.ideals[0]),
            "turn": np.degrees(turning.by_label(np.angle(moves).T, labels, hands.ideals[0])).mean(-1),
            "spread": np.degrees(turning.spread(np.angle(moves).T)),
            "radius": np.abs(moves).mean(0),
            **{name: np.average(values[:, depths], 0, weights) for name, values in by_prompt.items()},
        }
    )


def _timing(hands: Hands, steps: str, depth: int, claim: Claim) -> Timing | None:
    rows = hands.rows_with_fraction([steps])
    if not len(rows):
        return None
    depths = [level for level in hands.face.depths if level <= depth]
    moves = hands.moves[rows][:, depths]
    found = schedules.schedule(moves, hands.ideals[rows[0]], claim.parameters["from"], claim.parameters["to"])
    if found is None:
        return None
    return Timing(
        label(steps),
        before=depths[found.before],
        after=depths[found.after],
        own_blocks=found.own_blocks,
        manner=found.manner,
        least_radius=np.median(np.abs(moves[:, found.before : found.after + 1]), axis=0).min(),
    )


def _two_steps(hands: Hands, steps: str, judged: Judged) -> TwoSteps:
    pair = hands.only(hands.rows([steps]))
    asked, landed, (_, second) = pair.table, pair.landed(judged.fit.of(pair.table)), parts(steps)
    outcomes = (
        landed == pair.results,
        asked.correct,
        landed == (asked.start + second) % pair.count,
        asked.second_only,
    )
    return TwoSteps(label(steps), *(units.rates(outcome, asked).mean() for outcome in outcomes))


def _wrapping(judged: Judged, steps: str, cycle: Cycle) -> list[Wrapping]:
    hands, rows = judged.hands, judged.hands.rows([steps])
    wraps = cycle.wraps(hands.table.start.to_numpy()[rows], int(steps))
    found = []
    for side in np.unique(wraps).tolist():
        on_side = rows[wraps == side]
        arrival = None
        for level in range(judged.fit.depth, 0, -1):
            if level not in hands.face.depths or hands.hits(level)[on_side].mean() < 0.5:
                break
            arrival = level
        answered, landed = hands.table.correct.iloc[on_side].mean(), judged.hits[on_side].mean()
        found.append(Wrapping(label(steps), side, len(on_side), answered, landed, arrival))
    return found
