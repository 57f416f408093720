"""The mean over pairs or prompts, on which a plot of several opens."""

import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts.plots.kit import MOST_VALUES, rows


def rows_with_mean(array: xr.DataArray, dim: str) -> pd.DataFrame:
    """The rows of the mean over `dim`, and then those of each of its items, if they fit in a chart."""
    if array.notnull().any():  # One that has no value here, as at a position that it lacks, is not counted.
        array = array.dropna(dim, how="all")
    mean = _mean_by_position(array, dim) if "position" in array.dims else array.mean(dim)
    frame = rows(mean).assign(**{dim: f"mean of {formats.counted(array.sizes[dim], dim)}"})
    if array.size + mean.size > MOST_VALUES:
        return frame
    return pd.concat([frame, rows(array)], ignore_index=True)


def _mean_by_position(array: xr.DataArray, dim: str) -> xr.DataArray:
    """Position by position if each plays one role in all pairs. If not, role by role."""
    if "role" not in array.coords or set(array.role.dims) != {dim, "position"}:
        return array.mean(dim)
    roles, tokens = (array[name].transpose(dim, "position").values for name in ("role", "token"))
    if (roles == roles[0]).all():
        labels = [
            formats.token(column[0]) if (column == column[0]).all() else f"({role})"
            for column, role in zip(tokens.T, roles[0], strict=True)
        ]
        named = [f"{position} {label}" for position, label in zip(array.position.values, labels, strict=True)]
        return array.mean(dim).assign_coords(position=named)
    places = np.cumsum(roles != "", axis=1) / (roles != "").sum(axis=1, keepdims=True)
    ordered = sorted(set(roles.flat) - {""}, key=lambda role: places[roles == role].mean())
    means = [array.where(array.role == role).mean("position").mean(dim) for role in ordered]
    return xr.concat(means, "position").assign_coords(position=[f"({role})" for role in ordered])
