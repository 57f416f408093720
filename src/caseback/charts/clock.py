"""The parts of a clock, to be layered. Angles are fields in degrees, clockwise from the top."""

import altair as alt
import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from caseback.charts.charts import GREY, chart

SIZE = 340
REACH = 1.58  # of the drawing, where the rim's radius is 1
RIM_ROOM = 7  # degrees between two of the `rim_labels`, so that they do not overprint


def _at(base: alt.Chart, angle: str, radius: float | str, inner: float = 0) -> alt.Chart:
    """Adds the point at `radius` as x and y, and that at `inner` as x2 and y2."""
    sin, cos = f"sin(datum.{angle} * PI / 180)", f"cos(datum.{angle} * PI / 180)"
    outer = f"datum.{radius}" if isinstance(radius, str) else radius
    scale = alt.Scale(domain=[-REACH, REACH], nice=False)
    return (
        base.transform_filter(f"isValid(datum.{angle})")
        .transform_calculate(
            x=f"{outer} * {sin}", y=f"{outer} * {cos}", x2=f"{inner} * {sin}", y2=f"{inner} * {cos}"
        )
        .encode(alt.X("x:Q", scale=scale, axis=None), alt.Y("y:Q", scale=scale, axis=None))
    )


def dial(frame: pd.DataFrame, size: int = SIZE) -> alt.Chart:
    """The base chart, which the other parts take."""
    return chart(frame, size, size)


def rim(radius: float = 1, size: int = SIZE) -> alt.Chart:
    """A circle of this `radius`, where the clock's own is 1, on a drawing of `size` pixels."""
    centre = _at(dial(pd.DataFrame({"angle": [0]}), size), "angle", 0)
    # A circle's size is the area of the square around it.
    return centre.mark_point(size=(size * radius / REACH) ** 2, color=GREY, strokeWidth=1, opacity=1)


def spokes(base: alt.Chart, angle: str, inner: float, outer: float, **style: object) -> alt.Chart:
    """Ticks, or hands if they start at the centre."""
    return _at(base, angle, outer, inner).mark_rule(strokeCap="round", **style).encode(x2="x2:Q", y2="y2:Q")


def thread(
    base: alt.Chart, angle: str, radius: float, to: str, to_radius: float, **style: object
) -> alt.Chart:
    """A thin line from a label, at `angle` and `radius`, to what it names."""
    ends = {
        end: f"{to_radius} * {wave}(datum.{to} * PI / 180)" for end, wave in (("x2", "sin"), ("y2", "cos"))
    }
    return spokes(base, angle, 0, radius, **style).transform_calculate(**ends)


def spaced(angles: pd.Series | np.ndarray, room: float) -> np.ndarray:
    """Angles for labels, in degrees: each at its own, unless it must move to be `room` from the next."""
    ordered = np.sort(angles % 360)
    first = ordered[np.diff(ordered, prepend=ordered[-1] - 360).argmax()]  # the one after the widest gap
    along = (np.asarray(angles) % 360 - first) % 360
    order, least = np.argsort(along), min(room, 360 / len(along)) * np.arange(len(along))
    along[order] = isotonic_regression(along[order] - least).x + least
    return first + along


def arc(base: alt.Chart, start: str, turn: str, radius: float, **style: object) -> alt.Chart:
    """From the angle `start` through `turn` degrees, for the one row that `base` holds."""
    steps = base.transform_calculate(step="sequence(0, 61)").transform_flatten(["step"])
    along = steps.transform_calculate(along=f"datum.{start} + datum.{turn} * datum.step / 60")
    return _at(along, "along", radius).mark_line(**style).encode(order="step:Q")


def labels(base: alt.Chart, angle: str, text: str, radius: float = 1.2, **style: object) -> alt.Chart:
    """The field `text`, upright, at each row's `angle`."""
    return _at(base, angle, radius).mark_text(**{"fontSize": 11} | style).encode(text=f"{text}:N")


def rim_labels(base: alt.Chart, angle: str, text: str, radius: float = 1.08, **style: object) -> alt.Chart:
    """They run outwards from the rim, so that values a few degrees apart do not overprint."""
    right = f"sin(datum.{angle} * PI / 180) >= 0"
    outwards = {
        "angle": alt.expr(f"datum.{angle} + ({right} ? 270 : 90)"),
        "align": alt.expr(f"{right} ? 'left' : 'right'"),
    }
    marks = _at(base, angle, radius).mark_text(**{"fontSize": 11, "limit": 72} | outwards | style)
    return marks.encode(text=f"{text}:N")


def dots(base: alt.Chart, angle: str, radius: float | str, **style: object) -> alt.Chart:
    """`radius` is a number or a field."""
    return _at(base, angle, radius).mark_point(**{"filled": True, "size": 45, "opacity": 0.9} | style)


def text_table(base: alt.Chart, row: str, columns: dict[str, str], rows: int) -> alt.Chart:
    """A table that follows the clock's controls. `columns` maps fields of text to their headings."""
    headed = base.transform_calculate(**{heading: f"datum.{field}" for field, heading in columns.items()})
    bare = {"ticks": False, "domain": False, "labelFontWeight": 600}
    return (
        headed.transform_fold(list(columns.values()), ["column", "cell"])
        .mark_text(fontSize=11)
        .encode(
            alt.X(
                "column:N",
                title=None,
                sort=list(columns.values()),
                axis=alt.Axis(orient="top", labelAngle=0, **bare),
            ),
            alt.Y(f"{row}:N", title=None, sort=None, axis=alt.Axis(**bare)),
            text="cell:N",
        )
        .properties(width=max(SIZE - 110, 46 * len(columns)), height=19 * rows)
    )
