"""Projecting a direction out of the state at every depth, and measuring what the model loses with it."""

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.methods.odds import Words, log_odds, unedited
from caseback.methods.vectors import Control, Direction, controls, fitting
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.trials import ALL, Positions, SetCoordinates, Site, Subspace


def project_out(
    model: Model,
    prompts: Prompts,
    direction: Direction,
    positive: Words,
    negative: Words,
    *,
    positions: Positions = ALL,
    control: Control = 20,
    seed: int = 0,
    verbatim: bool = False,
) -> xr.Dataset:
    """Set the state's part along `direction` to zero, at every depth and at `positions`.

    One vector [width], such as `direction.sel(depth=8)`, is taken out of every depth. Given [depth, width],
    each of those depths loses its own vector, unless that is zero.

    `projected` [prompt] is the log-odds of any `positive` word coming next, over any `negative` one, and
    `intact` is that with no edit. `control` [prompt, draw] is that with other directions taken out instead:
    so many random ones, drawn from `seed`, or those that are given, as for `caseback.steer`.
    """
    ready(model)
    direction = fitting(model, direction)
    edits = {"intact": unedited(), "projected": projections(model, direction, positions)}
    if (others := controls(model, direction, control, seed)) is not None:
        edits["control"] = projections(model, others, positions).assign_attrs(others.attrs)
    return log_odds(model, prompts, edits, positive, negative, verbatim)


def projections(model: Model, direction: xr.DataArray, positions: Positions) -> xr.DataArray:
    """[...]: for each direction [..., depth, width] or [..., width], the tuple of edits that takes it out."""
    if "depth" not in direction.dims:
        direction = direction.drop_vars("depth", errors="ignore").expand_dims(depth=range(model.blocks + 1))
    direction = direction.transpose(..., "depth", "width")
    depths, edits = direction.depth.values.tolist(), np.empty(direction.shape[:-2], dtype=object)
    for index in np.ndindex(edits.shape):
        vectors = direction.values[index]
        if not vectors.any():
            raise CasebackError("The direction is zero at every depth. Make it from prompts that differ.")
        edits[index] = tuple(
            SetCoordinates(Site("state", depth), positions, Subspace(vector[:, None]), np.zeros(1))
            for depth, vector in zip(depths, vectors, strict=True)
            if vector.any()
        )
    return xr.DataArray(edits, direction.isel(depth=0, width=0, drop=True).coords, direction.dims[:-2])
