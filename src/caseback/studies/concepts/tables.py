"""What the section and the figures show beside the claims."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.maths import components
from caseback.maths.intervals import Estimate


@dataclass(frozen=True)
class FamilyMap:
    """The rows of the `words` that are drawn and, by depth, their places [word, 2]."""

    words: pd.DataFrame
    planes: dict[int, np.ndarray]


@dataclass(frozen=True)
class Tables:
    """`guesses` and `map` are None if the model has the same state for every word."""

    families: list[str]
    carrier: str
    rewordings: list[str]  # the other neutral sentences; `guesses` and `map` are of the carrier alone
    depth: int  # at which the first claim is judged
    accuracy: dict[str, dict[int, Estimate]]  # by the name of the curve, and then by depth
    guesses: pd.DataFrame | None  # each scored word's row, with its `guess` and whether that is `right`
    map: FamilyMap | None


def family_map(levels: dict[int, np.ndarray], table: pd.DataFrame) -> FamilyMap:
    """Every other word of each family, and the unseen ones, on the top two components of the rest's means.

    `levels` has the points [word, component] by depth, for the rows of `table`.
    """
    seen = table[~table.unseen]
    alternate = seen.groupby("family").cumcount() % 2 == 0
    fitted, shown = seen[alternate], pd.concat([seen[~alternate], table[table.unseen]])
    planes = np.zeros((len(levels), len(shown), 2))
    for plane, points in zip(planes, levels.values(), strict=True):
        means = np.stack([points[rows].mean(0) for rows in fitted.groupby("family").groups.values()])
        found = components.coordinates(means - means.mean(0), points[shown.index] - means.mean(0), scale=0)
        plane[:, : found.shape[1]] = found[:, :2]  # Two families give only one component.
    return FamilyMap(shown, dict(zip(levels, components.steadied(planes, turn=True), strict=True)))
