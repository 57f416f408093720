"""What the figures and the section show of each cycle's turns. Angles here are degrees."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.claims.plan import Claim
from caseback.clocks import units
from caseback.clocks.cycles import sample_line
from caseback.clocks.hands import Hands
from caseback.clocks.schema import Cycle
from caseback.clocks.steps import label, parts
from caseback.maths import circles, schedules, turning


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
    """The turns of a cycle that has a face at the judged `depth`."""

    hands: Hands  # of each shift, the prompts that count or, if none does, all that were asked
    asked: Hands  # every shifted prompt
    values: list[str]
    depth: int
    means: pd.DataFrame  # for each `steps` and `depth`: label, ideal, turn, spread, radius, landed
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


def describe(hands: Hands, stated: pd.DataFrame, claim: Claim, cycle: Cycle) -> CycleTables | None:
    """`stated` has all the plain prompts. `claim` is `turns.land`, with the depth, gate and timing."""
    if hands.table.empty:
        return None
    depth = hands.depth(hands.singles, claim.parameters)
    asked = pd.concat([hands.table, stated])
    shares = asked.pivot_table("correct", "format", "steps")
    answered = [
        Answered(
            sample_line(asked[asked["format"] == index]),
            [None if np.isnan(share) else share for share in by_shift],
        )
        for index, by_shift in shares[list(hands.accuracy)].iterrows()
    ]
    turns = _turns(hands, claim, cycle, depth) if depth in hands.face.depths else None
    overall = asked.groupby("steps").correct.mean()[list(hands.accuracy)].tolist()
    return CycleTables(list(map(label, hands.accuracy)), overall, answered, turns)


def _turns(asked: Hands, claim: Claim, cycle: Cycle, depth: int) -> Turns:
    kinds, gate = asked.singles + asked.doubles, claim.gates["shift"]
    counted = asked.table.iloc[asked.counted(asked.singles, gate)]
    hands, passing = asked, []
    if claim.gates["wordings"].met_by(units.count(counted)):
        hands = asked.only(np.concatenate([asked.shown([steps], gate) for steps in kinds]))
        passing = counted.steps.unique().tolist()
    timings = [_timing(hands, steps, depth, claim) for steps in kinds]
    return Turns(
        hands,
        asked,
        cycle.values,
        depth,
        means=pd.concat([_through_depth(hands, steps) for steps in kinds], ignore_index=True),
        passing=passing,
        timed_from=claim.parameters["from"],
        timed_to=claim.parameters["to"],
        timings=[timing for timing in timings if timing is not None],
        doubles=[_two_steps(hands, steps, depth) for steps in hands.doubles],
        wrapping=[row for steps in passing for row in _wrapping(hands, steps, depth, cycle)],
    )


def _through_depth(hands: Hands, steps: str) -> pd.DataFrame:
    """The turn and the share that lands are the claims' own statistics, which weigh each wording alike."""
    rows, depths = hands.rows([steps]), hands.face.depths
    moves, ideal = hands.moves[rows][:, depths].T, hands.ideals[rows[0]]
    turns, asked = np.angle(moves), hands.table.iloc[rows]
    labels = units.labels(asked)
    by_wording = np.stack(
        [circles.circular_mean(turns[:, labels == wording]) for wording in np.unique(labels)], -1
    )
    centre = turning.unwrapped(circles.circular_mean(by_wording), ideal)
    return pd.DataFrame(
        {
            "steps": steps,
            "label": label(steps),
            "depth": depths,
            "ideal": np.degrees(ideal),
            "turn": np.degrees(centre + circles.wrap(by_wording - centre[:, None]).mean(-1)),
            "spread": np.degrees(turning.spread(turns)),
            "radius": np.abs(moves).mean(-1),
            "landed": [units.rates(hands.hits(depth)[rows], asked).mean() for depth in depths],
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


def _two_steps(hands: Hands, steps: str, depth: int) -> TwoSteps:
    rows = hands.rows([steps])
    asked = hands.table.iloc[rows]
    _, second = parts(steps)
    return TwoSteps(
        label(steps),
        landed=hands.hits(depth)[rows].mean(),
        answered=asked.correct.mean(),
        landed_second=(hands.landed(depth)[rows] == (asked.start + second) % hands.count).mean(),
        answered_second=asked.second_only.mean(),
    )


def _wrapping(hands: Hands, steps: str, depth: int, cycle: Cycle) -> list[Wrapping]:
    rows = hands.rows([steps])
    wraps = cycle.wraps(hands.table.start.to_numpy()[rows], int(steps))
    found = []
    for side in (False, True):
        on_side = rows[wraps == side]
        arrival = None
        for level in range(depth, 0, -1):
            if level not in hands.face.depths or hands.hits(level)[on_side].mean() < 0.5:
                break
            arrival = level
        answered, landed = hands.table.correct.iloc[on_side].mean(), hands.hits(depth)[on_side].mean()
        found.append(Wrapping(label(steps), side, len(on_side), answered, landed, arrival))
    return found
