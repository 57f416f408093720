"""An array of the user's own, with their choice of x, y and colour."""

from collections.abc import Hashable

import altair as alt
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots.kit import MOST_VALUES, Drawing, Look, with_menus
from caseback.errors import CasebackError

_MOST_LABELS = 60


def draw(
    result: xr.Dataset, variable: str | None, look: Look, x: Hashable, y: Hashable, colour: Hashable
) -> Drawing:
    """Two axes make a heat map, an axis and a value make curves, and two values make labelled points."""
    main = variable or next(iter(result.data_vars))
    y = main if y is None else y
    is_grid = x in result.dims and y in result.dims
    colour = main if is_grid and colour is None else colour
    names = [*result.data_vars, *dict.fromkeys([*result.dims, *result.coords])]
    for channel, name in (("x", x), ("y", y), ("colour", colour)):
        if name not in names and (name is not None or channel == "x"):
            raise CasebackError(
                f"`{channel}` must be one of {', '.join(map(repr, names))}, not {name!r:.60}."
            )
    chosen = {"_x": x, "_y": y} | ({} if colour is None else {"_colour": colour})
    columns = xr.Dataset({field: result[name].variable for field, name in chosen.items()})
    dims = list(columns.dims)
    columns = columns.assign_coords({dim: result[dim].variable for dim in dims})
    if not dims or not 0 < xr.broadcast(*columns.data_vars.values())[0].size <= MOST_VALUES:
        raise CasebackError(
            f"A chart takes an array of 1 to {MOST_VALUES:,} values. Narrow it with .sel() or .mean()."
        )
    frame = columns.to_dataframe().reset_index().replace([float("inf"), -float("inf")], float("nan"))
    frame = frame.dropna(subset=["_x", "_y"])
    left = [dim for dim in dims if dim not in (x, y, colour)]
    if is_grid:
        if not pd.api.types.is_numeric_dtype(frame["_colour"]):
            raise CasebackError(
                f"A heat map's colour must be numbers, and {colour!r} is not. Name a variable."
            )
        frame = frame.assign(value=frame["_colour"])
        across, up = alt.X("_x:O", title=str(x), sort=None), alt.Y("_y:O", title=str(y), sort=None)
        chart = charts.chart(frame).mark_rect().encode(across, up, look.colour(frame.value, str(colour)))
        return with_menus(Drawing(chart, f"{colour} by {x} and {y}"), frame, left)
    marks = {"x": _channel(alt.X, frame["_x"], x), "y": _channel(alt.Y, frame["_y"], y)}
    if look.limits:
        marks["y"] = marks["y"].scale(look.scale())
    if colour is not None:
        is_series = colour in dims and frame["_colour"].nunique() <= len(charts.PALETTE)
        kind = "Q" if pd.api.types.is_numeric_dtype(frame["_colour"]) and not is_series else "N"
        marks["color"] = alt.Color(f"_colour:{kind}", title=str(colour), sort=None)
    if x in dims or y in dims or not left:
        is_curve = (
            x in dims and (colour is None or colour in dims) and pd.api.types.is_numeric_dtype(frame["_x"])
        )
        base = charts.chart(frame)
        chart = (base.mark_line(point=True) if is_curve else base.mark_circle(size=70, opacity=1)).encode(
            **marks
        )
        return with_menus(Drawing(chart, f"{y} against {x}"), frame, left)
    # The points are the items of an axis that has names, or else of the longest.
    items = max(left, key=lambda dim: (result[dim].dtype.kind in "OU", result.sizes[dim]))
    frame = frame.assign(_label=frame[items].astype(str).map(formats.printable))
    base = charts.chart(None, 340, 420)
    layers = [
        base.mark_circle(size=70, opacity=1).encode(
            **marks, tooltip=alt.Tooltip("_label:N", title=str(items))
        )
    ]
    if result.sizes[items] <= _MOST_LABELS:
        layers.append(base.mark_text(dy=-11).encode(marks["x"], marks["y"], text="_label:N"))
    drawing = Drawing(alt.layer(*layers, data=charts.data(frame)), f"{y} against {x}")
    return with_menus(drawing, frame, [dim for dim in left if dim != items])


def _channel(kind: type[alt.X] | type[alt.Y], values: pd.Series, title: Hashable) -> alt.X | alt.Y:
    if pd.api.types.is_numeric_dtype(values):
        return kind(f"{values.name}:Q", title=str(title), scale=alt.Scale(zero=False))
    return kind(f"{values.name}:N", title=str(title), sort=None)
