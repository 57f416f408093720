"""One language's prompts, read on the English face."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks.face import Face, points_from, with_twins_states
from caseback.clocks.hands import Hands
from caseback.clocks.schema import cycles_of
from caseback.clocks.steps import is_single
from caseback.maths import circles
from caseback.store.setup import Setup


@dataclass(frozen=True)
class Reading:
    """One language's prompts, on the English face, on their own, and on the twin's English face."""

    english: Hands
    own_points: np.ndarray  # complex, [row, depth]
    twin: Hands | None  # a few plain prompts

    @classmethod
    def of(cls, setup: Setup, code: str, cycle: str) -> Self:
        """The language `code` on the English `cycle`, from the captures of `faces` and `languages`."""
        captured = _in_language(setup.captures["languages"], code)
        face, known = Face.of(setup.captures["faces"], cycle), cycles_of(setup)[cycle]
        english = Hands.from_placed(face, captured, known)
        twin = None
        if setup.captures.keys() >= {"faces.twin", "languages.twin"}:
            twins_prompts = _in_language(setup.captures["languages.twin"], code)
            twin = Hands.from_states(Face.of(with_twins_states(setup.captures), cycle), twins_prompts, known)
        return cls(english, points_from(captured.own_point), twin)

    @property
    def accuracy(self) -> pd.Series:
        """The share that is answered in this language, for each kind of `steps`."""
        return self.english.table.groupby("steps", sort=False).correct.mean()

    @property
    def singles(self) -> list[str]:
        """The `steps` that are one shift."""
        return [steps for steps in self.accuracy.index if is_single(steps)]


def centres(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[value, depth]: the mean of the `points` [row, depth] that have each of `values` [row]."""
    return np.stack([points[values == value].mean(0) for value in np.unique(values)])


def angles(hands: Hands) -> pd.DataFrame:
    """At each depth that has a face, each result's angle in both languages, in degrees, without starts."""
    face = hands.face
    other = centres(hands.left, hands.results).T[face.depths].ravel()
    english = face.angles[face.depths].ravel()
    return pd.DataFrame(
        {
            "depth": np.repeat(face.depths, hands.count),
            "place": np.tile(np.arange(hands.count), len(face.depths)),
            "english": np.degrees(english) % 360,
            "other": np.degrees(np.angle(other)) % 360,
            "difference": np.degrees(circles.wrap(np.angle(other) - english)),
            "radius": np.abs(other),
        }
    )


def _in_language(captured: xr.Dataset, code: str) -> xr.Dataset:
    return captured.isel(prompt=captured.language.values == code)
