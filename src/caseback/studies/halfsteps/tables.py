"""What the figures and the section show of each cycle's half steps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.clocks import units
from caseback.clocks.hands import Hands
from caseback.maths import between, circles, clusters, turning
from caseback.maths.intervals import Estimate

EDGES = np.linspace(-0.5, 1.5, 17)  # of the histogram, whose outer bars also hold everything beyond them


@dataclass(frozen=True)
class SetSummary:
    """One set of wordings at the judged depth, over all its half steps, whether they count or not."""

    wordings: list[str]
    lower: float  # the share of each neighbour that is answered
    upper: float
    gap: float  # the median between the neighbours, in ideal steps
    median: float | None  # of the places
    counted: int
    asked: int


@dataclass(frozen=True)
class HalfSteps:
    """One cycle, which is judged at `depth`."""

    depth: int
    sets: list[SetSummary]
    histogram: pd.DataFrame  # depth, low, high, counted, prompts
    curves: dict[str, dict[int, Estimate]]  # by statistic and depth
    hands: Hands
    landings: pd.DataFrame  # for each half step and depth: text, said, place, counted and more
    turns: pd.DataFrame  # shift, depth, turn and ideal in degrees, radius
    any_set_passes: bool


@dataclass(frozen=True)
class Tables:
    """By cycle. One that could not be read on a face has None."""

    cycles: Mapping[str, HalfSteps | None]


def describe(hands: Hands, landings: pd.DataFrame, passing: pd.Index, depth: int) -> HalfSteps:
    """`landings` has a row for each half step and depth, and `passing` the sets that are answered."""
    gated = hands.table[hands.table["set"].isin(passing)]
    judged = landings[landings.depth == depth]
    return HalfSteps(
        depth,
        sets=[
            _summary(hands.table[hands.table["set"] == number], of_set)
            for number, of_set in judged.groupby("set")
        ],
        histogram=_histogram(landings),
        curves=_curves(landings[landings.counted]),
        hands=hands,
        landings=landings,
        turns=_turns(hands, hands.table if gated.empty else gated),
        any_set_passes=not gated.empty,
    )


def _summary(prompts: pd.DataFrame, landings: pd.DataFrame) -> SetSummary:
    accuracy = prompts.groupby("role").correct.mean()
    return SetSummary(
        wordings=prompts.wording.unique().tolist(),
        lower=accuracy["lower"],
        upper=accuracy["upper"],
        gap=landings.gap.median(),
        median=landings.place.median() if landings.place.notna().any() else None,
        counted=int(landings.counted.sum()),
        asked=len(landings),
    )


def _histogram(landings: pd.DataFrame) -> pd.DataFrame:
    placed = landings.dropna(subset="place")
    bars = np.digitize(placed.place, EDGES[1:-1])
    bounded = placed.assign(low=EDGES[bars], high=EDGES[bars + 1])
    return bounded.groupby(["depth", "low", "high", "counted"]).size().reset_index(name="prompts")


def _curves(counted: pd.DataFrame) -> dict[str, dict[int, Estimate]]:
    medians, middles = {}, {}
    for depth, at_depth in counted.groupby("depth"):
        medians[depth] = clusters.median(at_depth.place, units.labels(at_depth))
        middles[depth] = units.share(between.in_middle(at_depth.place.to_numpy()), at_depth)
    return {"median place": medians, "share in the middle": middles} if medians else {}


def _turns(hands: Hands, used: pd.DataFrame) -> pd.DataFrame:
    """The mean turn from the plain prompt, in degrees, for each shift and depth."""
    rows = []
    for shift, prompts in used.groupby("shift"):
        ideal = 2 * np.pi * shift / hands.count
        for depth in hands.face.depths:
            moves = hands.moves[prompts.index, depth]
            turn = turning.unwrapped(circles.circular_mean(np.angle(moves)), ideal)
            angles = {"turn": np.degrees(turn), "ideal": np.degrees(ideal)}
            rows.append({"shift": shift, "depth": depth, **angles, "radius": np.abs(moves).mean()})
    return pd.DataFrame(rows)
