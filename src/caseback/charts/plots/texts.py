"""Generated texts, as a table."""

import textwrap

import altair as alt
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots.kit import PROJECTED, Drawing, Look, rows, shortened, with_menus
from caseback.charts.plots.titles import never_along, title_of

_LINE, _CHARACTER = 15, 7  # pixels


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """A column for each dose, so that steered text stands beside the unsteered."""
    array = result[variable or next(iter(result.data_vars))]
    if array.dtype.kind in "biuf":
        return None
    frame = rows(array)
    beside = next((dim for dim in ("dose", "projected") if dim in array.dims), None)
    others = [str(dim) for dim in array.dims if dim != beside]
    # Samples and controls are read together, one prompt at a time.
    down = [dim for dim in others if dim != "prompt"] or others
    names = [[key if isinstance(key, str) else f"{dim} {key}" for key in frame[dim]] for dim in down]
    frame["label"] = list(map(", ".join, zip(*names, strict=True))) if down else ""
    frame["label"] = shortened(frame.label)
    frame["column"] = frame[beside].map(_dose if beside == "dose" else PROJECTED) if beside else ""
    width = max((look.width or charts.WIDTH) // frame.column.nunique(), 70 if look.width else 200)
    lines = [textwrap.wrap(formats.printable(str(text)), width // _CHARACTER) for text in frame.value]
    frame["value"] = ["\n".join(wrapped) for wrapped in lines]
    height = _LINE * (max(map(len, lines)) + 1) * frame.label.nunique()
    plain = {"ticks": False, "domain": False, "labelAngle": 0, "labelFontWeight": 600}
    # Text is anchored at the middle of its cell, and is moved from there to the corner.
    left, top = 8 - width / 2, -_LINE * max(map(len, lines)) / 2
    columns = alt.Axis(orient="top", labelAlign="left", labelOffset=left, **plain)
    labels = alt.Axis(labelBaseline="top", labelOffset=top, labelLimit=320, **plain)
    table = (
        charts.chart(frame, height, width * frame.column.nunique())
        .mark_text(
            align="left", baseline="top", dx=left, dy=top, lineBreak="\n", lineHeight=_LINE, fontSize=12
        )
        .encode(
            alt.X("column:N", title=None, sort=None, axis=columns),
            alt.Y("label:N", title=None, sort=None, axis=labels),
            text="value:N",
        )
    )
    drawing = Drawing(table, title_of(array), unmoved=never_along(str(array.name)))
    return with_menus(drawing, frame, [dim for dim in others if dim not in down])


def _dose(dose: float) -> str:
    return f"dose {dose:g}" if dose else "unsteered"
