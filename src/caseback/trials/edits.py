"""Interventions. They are data so that the planner can see what they cannot change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from caseback.errors import CasebackError
from caseback.trials.places import Positions, Prompt, Site, checked_positions, checked_prompt, checked_site
from caseback.trials.values import numbers, refuse_a_mask, settle


@dataclass(frozen=True, eq=False)
class Subspace:
    """The span of `basis` [width, k]. A state's coordinates are `pinv(basis) @ (state - origin)`."""

    basis: np.ndarray
    origin: np.ndarray | None = None

    def __post_init__(self) -> None:
        settle(self, basis=numbers(self.basis, "A subspace's basis [width, k]", axes=(2,)))
        if self.origin is not None:
            settle(self, origin=(origin := numbers(self.origin, "A subspace's origin", axes=(1,))))
            if len(origin) != len(self.basis):
                raise CasebackError(
                    f"An origin of width {len(origin)} does not fit a basis [width, k] of {self.basis.shape}."
                )

    def __getstate__(self) -> dict[str, object]:
        """Without what is cached, so that using a subspace does not change the hash of a claim."""
        return {name: value for name, value in vars(self).items() if name != "reader"}

    @cached_property
    def reader(self) -> np.ndarray:
        """[k, width]. Centred means are rank-deficient, and float32 noise must not count as a direction."""
        return np.linalg.pinv(np.asarray(self.basis, dtype=np.float64), rtol=1e-5)

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        """[..., k], of `states` [..., width]."""
        return (states if self.origin is None else states - self.origin) @ self.reader.T


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to the values at `site` and `positions`. An edit keeps its own copy of all it is given."""

    site: Site
    positions: Positions

    def __post_init__(self) -> None:
        settle(self, site=checked_site(self.site), positions=checked_positions(self.positions))
        if isinstance(self.positions, tuple):
            refuse_a_mask(self.positions, "An edit's positions")


@dataclass(frozen=True, eq=False)
class Patch(Edit):
    """Copy in what the unedited `source` has at `source_positions` (by default, at the same positions)."""

    source: Prompt
    source_positions: Positions | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_prompt(self.source, "A patch's source")
        if self.source_positions is not None:
            settle(self, source_positions=checked_positions(self.source_positions))


@dataclass(frozen=True, eq=False)
class Replace(Edit):
    """Overwrite with `value`, [width] or [position, width]: zeros or a mean make an ablation."""

    value: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, value=numbers(self.value, "The value of a Replace"))


@dataclass(frozen=True, eq=False)
class Add(Edit):
    """Add `vector`, [width] or [position, width]."""

    vector: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, vector=numbers(self.vector, "The vector of an Add"))


@dataclass(frozen=True, eq=False)
class SetCoordinates(Edit):
    """Move within `subspace` to `coordinates`, [k] or [position, k], and leave the rest alone."""

    subspace: Subspace
    coordinates: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        coordinates, count = numbers(self.coordinates, "Coordinates", (0, 1, 2)), _dimensions(self.subspace)
        if coordinates.ndim and coordinates.shape[-1] != count:
            raise CasebackError(
                f"A subspace of {count} dimensions does not fit {coordinates.shape[-1]} coordinates."
            )
        settle(self, coordinates=coordinates)


@dataclass(frozen=True, eq=False)
class Rotate(Edit):
    """Move within `plane` to the unedited run's coordinates, turned by `angle` radians from axis 0 to 1.

    Starting from the unedited run lets one rotation be held over many depths without adding up.
    """

    plane: Subspace
    angle: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if (count := _dimensions(self.plane)) != 2:
            raise CasebackError(f"A rotation needs a plane, and this subspace has {count} dimensions.")
        settle(self, angle=float(numbers(self.angle, "An angle", axes=(0,))))


def _dimensions(subspace: Subspace) -> int:
    if not isinstance(subspace, Subspace):
        raise CasebackError(f"Give a Subspace(basis), not a {type(subspace).__name__}.")
    return subspace.basis.shape[1]
