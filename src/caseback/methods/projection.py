"""Projecting a direction out of the state at every depth, and measuring what the model loses with it."""

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.methods.odds import Words, log_odds, only, titled, unedited
from caseback.methods.scored import AFTER_FIRST
from caseback.methods.vectors import MIDPOINT, Control, Direction, controls, fitting, kind_of, midpoint
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.trials import Edit, Positions, SetCoordinates, Site, Subspace

_SPAN = "spanning vector"
_TITLES = {
    "intact": "Log-odds with no edit",
    "projected": "Log-odds with the direction projected out",
    "control": "Log-odds with a control projected out",
}


def project_out(
    model: Model,
    prompts: Prompts,
    direction: Direction,
    positive: Words,
    negative: Words,
    *,
    positions: Positions = AFTER_FIRST,
    to: str | None = None,
    control: Control = 20,
    seed: int = 0,
    verbatim: bool = False,
) -> xr.Dataset:
    """Set the state's part along `direction` to one value, at every depth and at `positions`.

    `to` is "midpoint", the value half way between the two groups from which the direction was made, or
    "zero", which may push both groups one way. By default it is the midpoint if the direction has one.
    The first token is spared by default, since its state is unlike any other.

    One vector [width], such as `direction.sel(depth=8)`, is taken out of every depth. Given [depth, width],
    each of those depths loses its own vector, unless that is zero. A `Subspace` is taken out whole from
    every depth. Its origin serves as its midpoint, and its controls are random subspaces of the same size.

    `projected` [prompt] is the log-odds of any `positive` word coming next, over any `negative` one, and
    `intact` is that with no edit. `control` [prompt, draw] is that with other directions taken out instead:
    so many random ones, drawn from `seed`, or those that are given, as for `caseback.steer`.
    """
    ready(model)
    vectors = _spanning(model, direction)
    level = midpoint(model, vectors, to)
    edits = {"intact": unedited(), "projected": projections(model, vectors, positions, level)}
    if (others := _controls(model, vectors, control, seed)) is not None:
        edits["control"] = projections(model, others, positions, level).assign_attrs(kind_of(others))
    result = log_odds(model, prompts, edits, positive, negative, verbatim)
    return titled(result, _TITLES).assign_coords(to="zero" if level is None else "midpoint")


def projection_edits(
    model: Model, direction: Direction, *, positions: Positions = AFTER_FIRST, to: str | None = None
) -> tuple[Edit, ...]:
    """The edits that `project_out` makes, for `model.edited` or for a trial."""
    ready(model)
    vectors = _spanning(model, direction)
    return only(projections(model, vectors, positions, midpoint(model, vectors, to)))


def _spanning(model: Model, direction: Direction) -> xr.DataArray:
    """The direction with named axes. Those of a subspace are marked to be taken out together."""
    vectors = fitting(model, direction)
    if not isinstance(direction, Subspace):
        return vectors
    held = {} if direction.origin is None else {MIDPOINT: np.tile(direction.origin, (model.blocks + 1, 1))}
    return vectors.rename(axis=_SPAN).assign_attrs(held)


def _controls(model: Model, vectors: xr.DataArray, control: Control, seed: int) -> xr.DataArray | None:
    if _SPAN not in vectors.dims:
        return controls(model, vectors, control, seed)
    draws, axes = arguments.whole(control, "control", 0), vectors.sizes[_SPAN]
    if (drawn := controls(model, vectors, draws * axes, seed)) is None:
        return None
    spans = drawn.values.reshape(draws, axes, -1)
    return xr.DataArray(spans, {"draw": range(draws)}, ("draw", _SPAN, "width"), attrs=drawn.attrs)


def projections(
    model: Model, direction: xr.DataArray, positions: Positions, level: np.ndarray | None
) -> xr.DataArray:
    """[...]: for each direction [..., depth, width] or [..., width], the tuple of edits that takes it out.

    A state's part along it becomes that of the states `level` [depth, width], or else zero.
    """
    origins = [None] * (model.blocks + 1) if level is None else list(level)
    if "depth" not in direction.dims:
        direction = direction.drop_vars("depth", errors="ignore").expand_dims(depth=range(model.blocks + 1))
    if _SPAN not in direction.dims:
        direction = direction.expand_dims(_SPAN)
    direction = direction.transpose(..., "depth", "width", _SPAN)
    depths, edits = direction.depth.values.tolist(), np.empty(direction.shape[:-3], dtype=object)
    for index in np.ndindex(edits.shape):
        vectors = direction.values[index]
        if not vectors.any():
            raise CasebackError("The direction is zero at every depth. Make it from prompts that differ.")
        edits[index] = tuple(
            SetCoordinates(
                Site("state", depth), positions, Subspace(basis, origins[depth]), np.zeros(basis.shape[1])
            )
            for depth, basis in zip(depths, vectors, strict=True)
            if basis.any()
        )
    rest = direction.isel({"depth": 0, "width": 0, _SPAN: 0}, drop=True)
    return xr.DataArray(edits, rest.coords, rest.dims)
