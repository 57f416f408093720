"""Any array of numbers, as a heat map, curves or bars. Axes that do not fit on the chart become menus."""

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback.charts import charts
from caseback.charts.plots.kit import Drawing, Look, rows, shortened, with_menus
from caseback.charts.plots.means import rows_with_mean
from caseback.charts.plots.titles import axis_title, never_along, norm_title, title_of

# The variable that stands for each method's Dataset. The first that is present is drawn.
_MAIN = ("top_prob", "recovery", "cost", "induction", "log_odds", "norm")
_GRIDS = (("key", "query"), ("block", "head"), ("block", "position"), ("depth", "position"))
_SERIES = len(charts.PALETTE)  # lines that colour can tell apart


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing:
    """`variable`, or the one that stands for the result."""
    name = variable or next(str(name) for name in (*_MAIN, *result.data_vars) if name in result.data_vars)
    array, title, notes = result[name].astype(float), title_of(result[name]), []
    if "window" in array.dims:
        notes.append(f"Mean of {array.sizes['window']:,} windows")
        array = array.mean("window")
    if "width" in array.dims:
        array, title = (array**2).sum("width", skipna=False) ** 0.5, norm_title(result[name])
    dims = list(map(str, array.dims))
    averaged = _averaged(array)
    frame = rows_with_mean(array, averaged) if averaged else rows(array)
    drawn: tuple[str | None, ...]
    if grid := next((axes for axes in _GRIDS if set(axes) <= set(dims)), None):
        chart, drawn = _heat_map(frame, *grid, title, axis_title(array, grid[1]), look), grid
    elif along := next((dim for dim in ("dose", "direction", "depth", "block") if dim in dims), None):
        few = [dim for dim in dims if dim != along and frame[dim].nunique() <= _SERIES]
        series = next((dim for dim in few if array.sizes[dim] > 1), None)
        chart, drawn = _curves(frame, along, series, title, look), (along, series)
    else:
        across = max((dim for dim in dims if dim != averaged), key=array.sizes.__getitem__, default=None)
        chart, drawn = _bars(frame, across, title, _bar_axis(array, across), look), (across,)
    drawing = Drawing(chart, title, [*notes, *look.clipped(frame.value)], unmoved=never_along(name))
    return with_menus(drawing, frame, [dim for dim in dims if dim not in drawn])


def _averaged(array: xr.DataArray) -> str | None:
    """The axis on whose mean the plot opens. Prompts have no mean by token, and a few fit as curves."""
    if array.sizes.get("pair", 1) > 1 and array.ndim > 1:
        return "pair"
    prompts, by_token = array.sizes.get("prompt", 1), {"position", "query", "key"} & set(array.dims)
    would_be_a_menu = array.ndim > 2 or (array.ndim == 2 and prompts > _SERIES)
    return "prompt" if prompts > 1 and would_be_a_menu and not by_token else None


def _heat_map(frame: pd.DataFrame, x: str, y: str, title: str, down: str, look: Look) -> alt.Chart:
    # Under a menu, each prompt has its own tokens for the same positions.
    count = frame[y].nunique() if y == "head" else len({str(label).split(" ")[0] for label in frame[y]})
    # The title names the quantity in full. The legend's few inches take only what is in its brackets.
    unit = title.rpartition(" (")[2].removesuffix(")")
    heat = charts.grid(frame, x, y, look.colour(frame.value, unit[:1].upper() + unit[1:]), down, count)
    if x != "key":
        return heat
    side = int(np.clip(24 * count, 160, 560))
    keys = alt.X("key:O", title="Key", sort=None, axis=alt.Axis(labelOverlap="parity", ticks=False))
    return heat.encode(keys).properties(width=side, height=side)


def _curves(frame: pd.DataFrame, x: str, series: str | None, title: str, look: Look) -> alt.Chart:
    if series is None:
        names = "value"
    else:
        names = shortened(frame[series].map(lambda key: key if isinstance(key, str) else f"{series} {key:g}"))
    lines = charts.curves(frame.assign(series=names), x, "value", title, **look.scale().to_dict())
    if x in ("depth", "block"):
        return lines
    return lines.encode(alt.X(f"{x}:Q", title=x.capitalize(), axis=alt.Axis(tickCount=8)))


def _bar_axis(array: xr.DataArray, across: str | None) -> str | None:
    """Words explain themselves, and numbers do not."""
    return axis_title(array, across) if across and array[across].dtype.kind in "iuf" else None


def _bars(frame: pd.DataFrame, across: str | None, title: str, down: str | None, look: Look) -> alt.Chart:
    frame = frame.assign(label=shortened(frame[across].astype(str)) if across else "")
    labels = alt.Y("label:N", title=down, sort=None, axis=alt.Axis(labelLimit=320))
    bars = charts.chart(frame, 24 * frame.label.nunique(), 400).mark_bar(color=charts.BLUE)
    values = alt.X("value:Q", title=title, scale=look.scale())
    return bars.encode(values, labels, tooltip=["label:N", "value:Q"])
