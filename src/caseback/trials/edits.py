"""Interventions. They are data so that the planner can see what they cannot change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from caseback.trials.places import Positions, Prompt, Site


@dataclass(frozen=True, eq=False)
class Subspace:
    """The span of `basis` [width, k]. A state's coordinates are `pinv(basis) @ (state - origin)`."""

    basis: np.ndarray
    origin: np.ndarray | None = None

    @cached_property
    def reader(self) -> np.ndarray:
        """[k, width]. Centred means are rank-deficient, and float32 noise must not count as a direction."""
        return np.linalg.pinv(np.asarray(self.basis, dtype=np.float64), rtol=1e-5)

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        return (states if self.origin is None else states - self.origin) @ self.reader.T


@dataclass(frozen=True, eq=False)
class Edit:
    site: Site
    positions: Positions


@dataclass(frozen=True, eq=False)
class Patch(Edit):
    """Copy in what the unedited `source` has at `source_positions` (by default, at the same positions)."""

    source: Prompt
    source_positions: Positions | None = None


@dataclass(frozen=True, eq=False)
class Replace(Edit):
    """Overwrite with `value` [width]: zeros or a mean make an ablation."""

    value: np.ndarray


@dataclass(frozen=True, eq=False)
class Add(Edit):
    """Add `vector` [width]."""

    vector: np.ndarray


@dataclass(frozen=True, eq=False)
class SetCoordinates(Edit):
    """Move within `subspace` to `coordinates` [k], and leave the rest alone."""

    subspace: Subspace
    coordinates: np.ndarray


@dataclass(frozen=True, eq=False)
class Rotate(Edit):
    """Move within `plane` to the unedited run's coordinates, turned by `angle` radians from axis 0 to 1.

    Starting from the unedited run lets one rotation be held over many depths without adding up.
    """

    plane: Subspace
    angle: float
