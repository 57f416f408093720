"""What the figures and the section show of each cycle's face. Angles here are degrees."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.clocks.cycles import sample_line
from caseback.clocks.face import Face
from caseback.clocks.schema import Cycle
from caseback.maths import circles


@dataclass(frozen=True)
class FormatShare:
    """One format by itself: the share of its prompts answered, and the circle's share in each network."""

    line: str  # one of its prompts
    accuracy: float
    model: float | None  # None if it has no face, or did not read the format
    twin: float | None


@dataclass(frozen=True)
class FaceTables:
    """One cycle, which is judged at `depth`."""

    depth: int
    angles: pd.DataFrame  # the columns of `angles`, for each `network` and `depth`
    shares: pd.DataFrame  # series, depth, share
    formats: list[FormatShare]


@dataclass(frozen=True)
class Tables:
    """By cycle. One that could not be measured has None."""

    faces: Mapping[str, FaceTables | None]


def describe(
    cycle: Cycle,
    face: Face,
    twin: Face,
    wholes: tuple[Face, Face],
    orders: np.ndarray,
    depth: int,
    embedded: float | None,
) -> FaceTables:
    """`orders` [relabeling, value] has the true order first, and `embedded` is the embeddings' share.

    Only the table of formats has the `wholes`, which are the model's and the twin's faces of every wording.
    """
    by_depth = [
        angles(side.places[level], cycle.values).assign(network=network, depth=level)
        for network, side in (("model", face), ("untrained twin", twin))
        for level in side.depths
    ]
    formats = [
        FormatShare(
            sample_line(prompts),
            prompts.correct.mean(),
            *(_share_of_format(whole, index, depth) for whole in wholes),
        )
        for index, prompts in wholes[0].table.groupby("format", sort=False)
    ]
    return FaceTables(
        depth, pd.concat(by_depth, ignore_index=True), _shares(face, twin, orders, embedded), formats
    )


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


def _shares(face: Face, twin: Face, orders: np.ndarray, embedded: float | None) -> pd.DataFrame:
    shares = {depth: circles.shares(face.places[depth], orders) for depth in face.depths}
    curves = {
        "model": {depth: by_order[0] for depth, by_order in shares.items()},
        "untrained twin": {depth: circles.shares(twin.places[depth], orders[:1])[0] for depth in twin.depths},
        "other orders, 95th percentile": {
            depth: np.quantile(by_order[1:], 0.95) for depth, by_order in shares.items()
        },
        "embeddings alone": {} if embedded is None else dict.fromkeys(face.depths, embedded),
    }
    return pd.DataFrame(
        {"series": series, "depth": depth, "share": share}
        for series, curve in curves.items()
        for depth, share in curve.items()
    )


def _share_of_format(face: Face, format: int, depth: int) -> float | None:
    rows = (face.table["format"] == format).to_numpy()
    alone = Face(face.table[rows], face.states[rows, depth : depth + 1])
    if not (rows.any() and alone.depths):
        return None
    (means,) = alone.means
    (share,) = circles.shares(means, np.arange(alone.count)[None])
    return float(share)
