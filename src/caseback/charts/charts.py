"""The theme, and the pieces from which studies build their figures. Statistics are never computed here."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import altair as alt
import numpy as np
import pandas as pd

Figure: TypeAlias = alt.TopLevelMixin  # any kind of chart: plain, layered, faceted or joined

WIDTH = 680
INK = "currentColor"  # the page's text colour, light or dark; black in an exported file
GREY = "#8a8f98"
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", GREY]
BLUE, ORANGE = PALETTE[:2]
DEPTH, BLOCK = "Depth (blocks applied)", "Block"


def themed(chart: Figure) -> Figure:
    """The chart in the page's fonts and colours, which follow its light or dark theme."""
    text = {"labelColor": INK, "titleColor": INK, "labelFontSize": 11, "titleFontSize": 12}
    return chart.configure(
        background="transparent",
        font="Helvetica Neue, Arial, Liberation Sans, sans-serif",
        view={"stroke": None},
        axis=text
        | {"titleFontWeight": 500, "domainColor": GREY, "tickColor": GREY, "gridColor": "#8a8f9830"},
        axisY={"tickCount": 5},
        legend=text | {"titleFontWeight": 500, "orient": "top", "labelLimit": 260, "gradientThickness": 10},
        header=text,
        title={"color": INK, "fontSize": 13, "fontWeight": 600},
        text={"color": INK},
        line={"strokeJoin": "round"},
        range={"category": PALETTE},
    )


def chart(frame: pd.DataFrame | None = None, height: int = 260, width: int = WIDTH) -> alt.Chart:
    """A chart of `frame`. The page narrows it to fit a phone."""
    return _Shallow(alt.Undefined if frame is None else data(frame), width=width, height=height)


class _Shallow(alt.Chart):
    """Altair copies every layer whole each time that one is added. Building never changes a part in place."""

    def __deepcopy__(self, memo: dict) -> "_Shallow":
        return self.copy(deep=False)


class _Shared(alt.InlineData):
    """Altair copies a chart's rows at every step of building it, unless they say how to be copied."""

    _class_is_valid_at_instantiation = False

    def __deepcopy__(self, memo: dict) -> "_Shared":
        return self


def data(frame: pd.DataFrame) -> alt.InlineData:
    """Inline data, to four significant figures. Encodings must name their types, as in "depth:Q"."""
    rounded = frame.copy()
    for column in frame.select_dtypes("floating"):
        rounded[column] = [float(f"{value:.4g}") + 0.0 for value in frame[column].astype(float).round(7)]
    if np.isinf(rounded.select_dtypes("floating").to_numpy()).any():
        raise ValueError("A figure was given an infinite value.")
    return _Shared(values=rounded.astype(object).where(rounded.notna(), None).to_dict("records"))


def picker(
    field: str, options: Sequence, label: str, value: object = None, labels: Sequence[str] = ()
) -> alt.Parameter:
    """A menu. Filter with `chosen(field)`."""
    plain = pd.Series(list(options)).tolist()
    menu = alt.binding_select(options=plain, labels=list(labels) or [str(o) for o in plain], name=f"{label} ")
    return alt.param(name=f"chosen_{field}", bind=menu, value=plain[0] if value is None else value)


def slider(field: str, low: int, high: int, value: int, label: str) -> alt.Parameter:
    """A slider, to which the page adds a play button. Filter with `chosen(field)`."""
    control = alt.binding_range(min=int(low), max=int(high), step=1, name=f"{label} ")
    return alt.param(name=f"chosen_{field}", bind=control, value=int(value))


def chosen(*fields: str) -> str:
    """A filter for the rows that the pickers and sliders of these fields select."""
    return " && ".join(f"datum.{field} === chosen_{field}" for field in fields)


def level_axis(field: str = "depth", title: str | None = None) -> alt.X:
    """A horizontal axis of whole numbers, titled as depth or block unless `title` is given."""
    name = title or (DEPTH if field == "depth" else BLOCK)
    return alt.X(
        f"{field}:Q", title=name, axis=alt.Axis(tickMinStep=1, format="d"), scale=alt.Scale(nice=False)
    )


def curves(
    frame: pd.DataFrame, x: str, y: str, y_title: str, series: str = "series", **y_scale: object
) -> alt.Chart:
    """A line for each `series`, against depth or block, in the order in which they appear."""
    names = list(dict.fromkeys(frame[series]))
    columns = 2 if sum(map(len, names)) > 40 else 4
    legend = alt.Legend(columns=columns, symbolOpacity=1) if len(names) > 1 else None
    return (
        chart(frame)
        .mark_line(point={"size": 18}, strokeWidth=2)
        .encode(
            level_axis(x),
            alt.Y(f"{y}:Q", title=y_title, scale=alt.Scale(**y_scale)),
            alt.Color(f"{series}:N", title=None, scale=alt.Scale(domain=names), legend=legend),
            tooltip=[
                alt.Tooltip(f"{series}:N", title="curve"),
                f"{x}:Q",
                alt.Tooltip(f"{y}:Q", title=y_title),
            ],
        )
    )


def banded(lines: alt.Chart, y_title: str, count: int = 1) -> alt.LayerChart:
    """`curves` whose rows have `low` and `high`, over a band between those. `count` lines have one."""
    area = lines.mark_area(opacity=min(0.16, 0.32 / count)).transform_filter("isValid(datum.low)")
    area = area.encode(alt.Y("low:Q", title=y_title), y2="high:Q", tooltip=alt.value(None))
    ends = "isValid(datum.low) ? format(datum.low, '.3~r') + ' to ' + format(datum.high, '.3~r') : 'none'"
    tooltip = [*lines.encoding.tooltip, alt.Tooltip("interval:N", title="95% interval")]
    return area + lines.transform_calculate(interval=ends).encode(tooltip=tooltip)


def guide(
    height: int = 260, label: str = "", width: int = WIDTH, *, row: int = 0, **place: float
) -> alt.Chart | alt.LayerChart:
    """A dashed line at `x=` or `y=`, for a threshold or a judged depth. `label` says which.

    The label of a line at `x=` that may be near another can go in a higher `row`.
    """
    ((axis, value),) = place.items()
    base = chart(pd.DataFrame({"at": [value]}), height, width).encode(**{axis: "at:Q"})
    rule = base.mark_rule(color=GREY, strokeDash=[4, 4])
    if not label:
        return rule
    where = {"y": 0, "align": "right", "dx": 4} if axis == "x" else {"x": 4, "align": "left"}
    rise = 3 + 11 * row
    return rule + base.mark_text(text=label, fontSize=10, baseline="bottom", dy=-rise, opacity=0.75, **where)


class Entry(NamedTuple):
    """One line of a key. `shape` is "stroke" for a line, or else a point's shape."""

    name: str
    colour: str
    shape: str = "stroke"
    dashed: bool = False


def keyed(drawing: Figure, *entries: Entry, orient: Literal["top", "bottom"] = "top") -> alt.LayerChart:
    """A `drawing` whose colours are set by hand, with a legend, since an export has no caption."""
    names, colours = [entry.name for entry in entries], [entry.colour for entry in entries]
    legend = alt.Legend(orient=orient, columns=2, symbolSize=110, symbolStrokeWidth=2, symbolOpacity=1)

    def channel(values: list) -> dict[str, object]:
        return {"title": None, "scale": alt.Scale(domain=names, range=values), "legend": legend}

    key = (
        _Shallow(data(pd.DataFrame({"entry": names})))
        .transform_filter("false")
        .mark_point()
        .encode(
            alt.Stroke("entry:N", **channel(colours)),
            alt.Fill("entry:N", **channel(colours)),
            alt.Shape("entry:N", **channel([entry.shape for entry in entries])),
            alt.StrokeDash("entry:N", **channel([[3, 2] if entry.dashed else [1, 0] for entry in entries])),
        )
    )
    # Inside a layer of its own, the key's channels share one legend and take nothing from the drawing's.
    apart = dict.fromkeys(("stroke", "fill", "shape", "strokeDash"), "independent")
    return alt.layer(drawing, alt.layer(key)).resolve_scale(**apart)


def diverging(field: str, title: str, limit: float) -> alt.Color:
    """Blue above zero and orange below. Zero is a faint grey, so it recedes on a light or a dark page."""
    near = limit / 50  # Each side takes its own hue at once, or small values of either sign would look alike.
    scale = alt.Scale(
        domain=[-limit, -near, 0, near, limit],
        range=[ORANGE, "rgba(213,94,0,0.1)", "rgba(138,143,152,0.1)", "rgba(0,114,178,0.1)", BLUE],
        interpolate="rgb",
        clamp=True,
    )
    return alt.Color(f"{field}:Q", title=title, scale=scale)


def grid(frame: pd.DataFrame, x: str, y: str, colour: alt.Color, y_title: str | None, rows: int) -> alt.Chart:
    """A heat map of `rows` rows, with blocks or depths along it."""
    across = alt.Axis(labelAngle=0, labelOverlap="parity", labelSeparation=6, ticks=False, domain=False)
    down = alt.Axis(labelOverlap="parity", ticks=False, domain=False)
    return (
        chart(frame, height=int(np.clip(30 * rows, 60, 320)))
        .mark_rect()
        .encode(
            alt.X(
                f"{x}:O",
                title=DEPTH if x == "depth" else BLOCK,
                axis=across,
                scale=alt.Scale(paddingInner=0.06),
            ),
            alt.Y(f"{y}:O", title=y_title, sort=None, axis=down, scale=alt.Scale(paddingInner=0.06)),
            colour,
            tooltip=[f"{name}:N" for name in frame.columns],
        )
    )
