"""A value for each of many neurons or features. They overflow a heat map, so the largest are bars."""

from dataclasses import replace

import numpy as np
import xarray as xr

from caseback import formats
from caseback.charts.plots import arrays
from caseback.charts.plots.kit import Drawing, Look

MOST_BARS = 20


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """Those whose mean over pairs, prompts and positions is furthest from zero."""
    name = variable or next(str(name) for name in ("recovery", "cost", *result.data_vars) if name in result)
    array = result[name]
    axes = ["feature"] if "feature" in array.dims else ["block", "neuron"]
    averaged = [str(dim) for dim in array.dims if dim not in axes]
    is_sweep = axes[-1] in array.dims and axes[0] in array.coords and array.dtype.kind == "f"
    if not is_sweep or not set(averaged) <= {"pair", "prompt", "position"}:
        return None
    means = array.mean(averaged)
    if axes[0] not in means.dims:
        means = means.expand_dims(axes[0])
    values = means.transpose(*axes).to_series().dropna()
    largest = values.iloc[np.argsort(-values.abs().to_numpy(), kind="stable")[:MOST_BARS]]
    labels = [".".join(map(str, np.atleast_1d(index))) for index in largest.index]
    bars = xr.DataArray(largest.to_numpy(), {"unit": labels}, attrs=array.attrs)
    drawing = arrays.draw(bars.to_dataset(name=name), name, look)
    notes = [f"Mean of {formats.counted(array.sizes[dim], dim)}" for dim in averaged]
    naming = ", named block.index" if "block" in axes else ""
    notes.append(f"The largest {len(largest)} of {formats.counted(len(values), axes[-1])}{naming}")
    return replace(drawing, notes=[*notes, *drawing.notes])
