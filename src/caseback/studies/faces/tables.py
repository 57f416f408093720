"""What the figures and the section show of each cycle's face. Angles here are degrees."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.clocks import selection, units
from caseback.clocks.cycles import sample_line
from caseback.clocks.face import Face
from caseback.clocks.schema import Cycle
from caseback.maths import circles, intervals


@dataclass(frozen=True)
class FormatShare:
    """One format by itself: the share of its prompts answered, and the circle's share in each network."""

    line: str  # one of its prompts
    accuracy: float
    model: float | None  # None if it has no face
    twin: float | None


@dataclass(frozen=True)
class FaceTables:
    """One cycle, which is judged at `depth`."""

    depth: int
    angles: pd.DataFrame  # the columns of `angles`, for each `network` and `depth`
    shares: pd.DataFrame  # series, depth, share, low, high
    formats: list[FormatShare]


@dataclass(frozen=True)
class Tables:
    """By cycle. One that could not be measured has None."""

    faces: Mapping[str, FaceTables | None]


def judged_half(whole: Face) -> Face:
    """The face of the wordings on which the claim is judged."""
    return whole.only(selection.in_half(whole.table, selection.JUDGED))


def describe(cycle: Cycle, whole: Face, whole_twin: Face, orders: np.ndarray, depth: int) -> FaceTables:
    """`orders` [relabeling, value] has the true order first. Only the table of formats has both halves."""
    face, twin = judged_half(whole), judged_half(whole_twin)
    by_depth = [
        angles(side.means[level], cycle.values).assign(network=network, depth=level)
        for network, side in (("model", face), ("untrained twin", twin))
        for level in side.depths
    ]
    formats = [
        FormatShare(
            sample_line(prompts),
            accuracy=prompts.correct.mean(),
            model=_share_of_format(whole, index, depth),
            twin=_share_of_format(whole_twin, index, depth),
        )
        for index, prompts in whole.table.groupby("format", sort=False)
    ]
    return FaceTables(depth, pd.concat(by_depth), _shares(face, twin, orders), formats)


def angles(means: np.ndarray, values: list[str]) -> pd.DataFrame:
    """For each `value` of `means` [value, width]: `ideal`, `fitted`, `held_out` and their errors."""
    ideal = circles.ideal_angles(len(values))
    fitted, held_out = circles.fitted_angles(means), circles.held_out_angles(means)
    return pd.DataFrame(
        {
            "value": values,
            "ideal": np.degrees(ideal),
            "fitted": np.degrees(fitted),
            "held_out": np.degrees(held_out),
            "fitted_error": np.degrees(circles.wrap(fitted - ideal)),
            "held_out_error": np.degrees(circles.wrap(held_out - ideal)),
        }
    )


def _shares(face: Face, twin: Face, orders: np.ndarray) -> pd.DataFrame:
    shares = {depth: circles.shares(face.means[depth], orders) for depth in face.depths}
    curves = {
        "model": {depth: by_order[0] for depth, by_order in shares.items()},
        "untrained twin": {depth: circles.shares(twin.means[depth], orders)[0] for depth in twin.depths},
        "other orders, 95th percentile": {
            depth: np.quantile(by_order[1:], 0.95) for depth, by_order in shares.items()
        },
    }
    frame = pd.DataFrame(
        {"series": series, "depth": depth, "share": share}
        for series, curve in curves.items()
        for depth, share in curve.items()
    )
    return frame.merge(_band(face, curves["model"]), how="left")


def _band(face: Face, shares: Mapping[int, float]) -> pd.DataFrame:
    """95% intervals for the model's `shares` by depth, from leaving out each wording in turn."""
    labels, true_order = units.labels(face.table), np.arange(face.count)[None]
    rests = [face.only(labels != label).means for label in np.unique(labels) if (labels != label).any()]
    rows = []
    for depth, share in shares.items():
        left_out = [circles.shares(means[depth], true_order)[0] for means in rests]
        rows.append(("model", depth, *(intervals.jackknife(share, left_out).interval or (np.nan, np.nan))))
    return pd.DataFrame(rows, columns=["series", "depth", "low", "high"])


def _share_of_format(face: Face, format: int, depth: int) -> float | None:
    rows = (face.table["format"] == format).to_numpy()
    alone = Face(face.table[rows], face.states[rows, depth : depth + 1])
    if not alone.depths:
        return None
    (means,) = alone.means
    (share,) = circles.shares(means, np.arange(alone.count)[None])
    return float(share)
