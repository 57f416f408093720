"""What the figures and the section show of each cycle's half steps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.clocks import cycles, units
from caseback.maths import between, circles, clusters, turning
from caseback.maths.intervals import Estimate
from caseback.studies.halfsteps.design import ROLES
from caseback.studies.halfsteps.landings import Landings

EDGES = np.linspace(-0.5, 1.5, 17)  # of the histogram, whose outer bars also hold everything beyond them


@dataclass(frozen=True)
class SetSummary:
    """One set of wordings at the judged depth."""

    line: str  # its first half step, without the examples
    lower: float  # the share of each neighbour that is answered
    upper: float
    gap: float  # the median between the neighbours, in ideal steps
    median: float | None  # of the places that count
    counted: int
    asked: int


@dataclass(frozen=True)
class HalfSteps:
    """One cycle, which is judged at `depth`."""

    depth: int
    sets: list[SetSummary]
    screened: int  # how many further sets were asked a few prompts, and failed them
    histogram: pd.DataFrame  # depth, low, high, counted, prompts
    grades: pd.DataFrame  # for each set that counts and has quarters: number, wording, asked, place
    curves: dict[str, dict[int, Estimate]]  # by statistic and depth
    texts: list[str]  # of the half steps that count at some depth
    landings: Landings
    turns: pd.DataFrame  # shift, depth, turn and ideal in degrees, radius
    any_set_passes: bool


@dataclass(frozen=True)
class Tables:
    """By cycle. One that could not be read on a face has None."""

    cycles: Mapping[str, HalfSteps | None]


def describe(landings: Landings) -> HalfSteps:
    """All that is shown of one cycle, whose judged depth must have a face."""
    table = landings.table
    every = pd.concat([landings.at(depth).assign(depth=depth) for depth in landings.face.depths])
    passes = bool(landings.passing.any())
    return HalfSteps(
        landings.depth,
        sets=[_summary(landings.accuracy.loc[n], of_set) for n, of_set in landings.judged.groupby("set")],
        screened=len(landings.accuracy) - table["set"].nunique(),
        histogram=_histogram(every),
        grades=_grades(landings),
        curves=_curves(every[every.counted]),
        texts=every.text[every.counted].unique().tolist(),
        landings=landings,
        turns=_turns(landings, table[landings.passing] if passes else table),
        any_set_passes=passes,
    )


def _summary(accuracy: pd.Series, halves: pd.DataFrame) -> SetSummary:
    return SetSummary(
        line=cycles.sample_line(halves),
        lower=accuracy["lower"],
        upper=accuracy["upper"],
        gap=halves.gap.median(),
        median=halves.place[halves.counted].median() if halves.counted.any() else None,
        counted=int(halves.counted.sum()),
        asked=len(halves),
    )


def _histogram(halves: pd.DataFrame) -> pd.DataFrame:
    placed = halves.dropna(subset="place")
    bars = np.digitize(placed.place, EDGES[1:-1])
    bounded = placed.assign(low=EDGES[bars], high=EDGES[bars + 1])
    return bounded.groupby(["depth", "low", "high", "counted"]).size().reset_index(name="prompts")


def _grades(landings: Landings) -> pd.DataFrame:
    counted = landings.judged[landings.judged.counted].dropna(subset="quarter")
    counted = counted.assign(lower=0.0, half=counted.place, upper=1.0)
    wordings = landings.table.groupby(["set", "role"]).wording.first()
    return pd.DataFrame(
        {"number": number, "wording": wordings[number, role], "asked": part, "place": of_set[role].median()}
        for number, of_set in counted.groupby("set")
        for role, part in ROLES.items()
    )


def _curves(counted: pd.DataFrame) -> dict[str, dict[int, Estimate]]:
    medians, middles = {}, {}
    for depth, at_depth in counted.groupby("depth"):
        labels, places = units.labels(at_depth), at_depth.place.to_numpy()
        medians[depth] = clusters.median(places, labels)
        middles[depth] = clusters.share(between.in_middle(places), labels)
    return {"median place": medians, "share in the middle": middles} if medians else {}


def _turns(landings: Landings, used: pd.DataFrame) -> pd.DataFrame:
    """The mean turn from the plain prompt, in degrees, for each whole or half shift and each depth."""
    face, frames = landings.face, []
    for shift, prompts in used[used["shift"] % 0.5 == 0].groupby("shift"):
        ideal, moves = 2 * np.pi * shift / face.count, landings.hands.moves[prompts.index].T[face.depths]
        turn = turning.unwrapped(circles.circular_mean(np.angle(moves)), ideal)
        angles = {"turn": np.degrees(turn), "ideal": np.degrees(ideal)}
        frames.append(
            pd.DataFrame({"shift": shift, "depth": face.depths, **angles, "radius": np.abs(moves).mean(1)})
        )
    return pd.concat(frames, ignore_index=True)
