"""A value for each of many neurons. There are too many for a heat map, so the largest are drawn as bars."""

from dataclasses import replace

import numpy as np
import xarray as xr

from caseback import formats
from caseback.charts.plots import arrays
from caseback.charts.plots.kit import Drawing, Look

MOST_BARS = 20


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """The neurons whose mean over pairs, prompts and positions is furthest from zero, as "block.index"."""
    name = variable or next(str(name) for name in ("recovery", "cost", *result.data_vars) if name in result)
    array = result[name]
    averaged = [str(dim) for dim in array.dims if dim not in ("block", "neuron")]
    is_sweep = "neuron" in array.dims and "block" in array.coords and array.dtype.kind == "f"
    if not is_sweep or not set(averaged) <= {"pair", "prompt", "position"}:
        return None
    means = array.mean(averaged)
    if "block" not in means.dims:
        means = means.expand_dims("block")
    values = means.transpose("block", "neuron").to_series().dropna()
    largest = values.iloc[np.argsort(-values.abs().to_numpy(), kind="stable")[:MOST_BARS]]
    labels = [f"{block}.{neuron}" for block, neuron in largest.index]
    bars = xr.DataArray(largest.to_numpy(), {"unit": labels}, attrs=array.attrs)
    drawing = arrays.draw(bars.to_dataset(name=name), name, look)
    notes = [f"Mean of {formats.counted(array.sizes[dim], dim)}" for dim in averaged]
    notes.append(f"The largest {len(largest)} of {formats.counted(len(values), 'neuron')}, named block.index")
    return replace(drawing, notes=[*notes, *drawing.notes])
