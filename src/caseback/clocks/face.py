"""One cycle's clock face at every depth, on which other prompts can be read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks import cycles
from caseback.maths import circles


@dataclass(frozen=True)
class Face:
    """The states of one cycle's plain prompts, and the plane that their values' means define."""

    table: pd.DataFrame  # the cycle's plain prompts
    states: np.ndarray  # [row of table, depth, width]

    @classmethod
    def of(cls, captured: xr.Dataset, name: str) -> Self:
        """The face on which the cycle `name` is read: that of the wordings which are answered, if any are."""
        whole = cls.whole(captured, name)
        kept = whole.table.kept.to_numpy()
        return whole.only(kept) if kept.any() else whole

    @classmethod
    def whole(cls, captured: xr.Dataset, name: str) -> Self:
        """The face of all the cycle's wordings, from a capture of the study `faces`."""
        table = cycles.table_of(captured)
        return cls(table, captured.state.values).only((table.cycle == name).to_numpy())

    def only(self, rows: np.ndarray) -> Self:
        """The face of some whole templates."""
        return type(self)(self.table[rows].reset_index(drop=True), self.states[rows])

    @property
    def blocks(self) -> int:
        """How many blocks the model has."""
        return self.states.shape[1] - 1

    @property
    def accuracy(self) -> float:
        """The share of the prompts that is answered, in the best wording."""
        return float(self.table.groupby(cycles.WORDING).correct.mean().max())

    @property
    def count(self) -> int:
        """How many values the cycle has."""
        return self.means.shape[1]

    @cached_property
    def means(self) -> np.ndarray:
        """[depth, value, width]: each value's mean state, less its templates' means."""
        return cycles.value_means(self.states, self.table)

    @cached_property
    def depths(self) -> list[int]:
        """The depths that have a face: those at which the values' means differ."""
        scales = np.linalg.norm(self.states, axis=-1).mean(0)
        return [depth for depth, means in enumerate(self.means) if circles.has_variance(means, scales[depth])]

    @cached_property
    def own_points(self) -> np.ndarray:
        """[row of table, depth]: the plain prompts, as `points`."""
        return self.points(cycles.centred(self.states, self.table))

    @cached_property
    def stated(self) -> np.ndarray:
        """[value, depth]: the means, as `points`."""
        return self.points(self.means.swapaxes(0, 1))

    @cached_property
    def angles(self) -> np.ndarray:
        """[depth, value]: where the stated values lie, in radians."""
        return np.angle(self.stated).T

    def points(self, centred: np.ndarray) -> np.ndarray:
        """States [row, depth, width], less their template's mean, as complex numbers [row, depth].

        The stated values lie near the unit circle. At a depth with no face, every point is the centre.
        """
        points = np.zeros(centred.shape[:2], dtype=complex)
        for depth in self.depths:
            points[:, depth] = circles.points_on_face(self.means[depth], centred[:, depth])
        return points

    @cached_property
    def basis(self) -> np.ndarray:
        """[depth, width, value]: orthonormal axes for the span of the means, scaled to their mean square.

        Of all such axes these are nearest to the means themselves, so each belongs to one value.
        """
        basis = np.zeros(self.means.swapaxes(1, 2).shape)
        for depth in self.depths:
            values, sizes, axes = np.linalg.svd(self.means[depth], full_matrices=False)
            real = sizes > 1e-5 * sizes[0]
            basis[depth] = (values[:, real] @ axes[real]).T / np.sqrt(np.square(sizes).sum() / self.count)
        return basis

    @cached_property
    def places(self) -> np.ndarray:
        """[depth, value, axis]: the means on those axes."""
        return self.means @ self.basis

    def spans(self, states: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        """[row, depth, axis]: `states` [row of table, depth, width] on those axes, less templates' means."""
        return (cycles.centred(states, table).swapaxes(0, 1) @ self.basis).swapaxes(0, 1)

    def sizes(self, states: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        """[row, depth]: the norms of the same, on every axis there is, over those of the plain prompts."""
        return np.linalg.norm(cycles.centred(states, table), axis=-1) / self.stated_size

    @cached_property
    def stated_size(self) -> np.ndarray:
        """[depth]: the root mean square norm of the plain prompts, or infinity where there is no face."""
        squares = np.square(cycles.centred(self.states, self.table)).sum(-1).mean(0)
        return np.where(np.isin(np.arange(len(squares)), self.depths), np.sqrt(squares), np.inf)

    def placed(self, states: np.ndarray, table: pd.DataFrame, axes: int) -> dict[str, xr.Variable]:
        """What a capture keeps of `states`: their `span`, on so many `axes`, and their `extent`."""
        extents = xr.Variable(("prompt", "depth"), self.sizes(states, table).astype(np.float32))
        return {"span": spans_variable(self.spans(states, table), axes), "extent": extents}

    def points_of_spans(self, spans: np.ndarray) -> np.ndarray:
        """As `points`, for states [row, depth, axis] on those axes."""
        points = np.zeros(spans.shape[:2], dtype=complex)
        for depth in self.depths:
            points[:, depth] = circles.points_on_face(self.places[depth], spans[:, depth])
        return points


def spans_variable(spans: np.ndarray, axes: int) -> xr.Variable:
    """`spans` as a capture holds them: in float32, and padded to the `axes` of its largest cycle."""
    padding = (0, 0), (0, 0), (0, axes - spans.shape[-1])
    return xr.Variable(("prompt", "depth", "span_axis"), np.pad(spans, padding).astype(np.float32))


def with_twins_states(captures: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """The untrained twin's plain prompts, with what the model made of each: `correct` and `kept`."""
    keys, twin = ["cycle", *cycles.WORDING, "draw", "start"], captures["faces.twin"]
    replies = cycles.table_of(twin)[keys].merge(cycles.table_of(captures["faces"]), "left", keys)
    return twin.assign({name: ("prompt", replies[name].to_numpy()) for name in ("correct", "kept")})


def no_face(depth: int, whose: str = "model", value: str = "value") -> str:
    """Why a claim cannot be tested at a depth that is not among a face's `depths`."""
    return f"At depth {depth} the {whose} has the same state for every {value}, so it has no face."


def points_variable(points: np.ndarray) -> xr.Variable:
    """Complex `points` [prompt, depth] as a capture holds them: [prompt, depth, axis], in float32."""
    return xr.Variable(
        ("prompt", "depth", "axis"), np.stack([points.real, points.imag], -1, dtype=np.float32)
    )


def points_from(variable: xr.DataArray) -> np.ndarray:
    """The complex points [prompt, depth] that `points_variable` saved."""
    return variable.values @ np.array([1, 1j])
