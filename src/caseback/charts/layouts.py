"""Points in a plane, with a slider that moves them through depth."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from caseback.charts import charts, labels

SIZE = 310
_REACH = 1.25  # of a plane, whose points reach 1
_ACROSS, _UP, _BARE = "First component", "Second component", alt.Axis(values=[])
_LONGEST = 16  # letters of a label


def through_depth(planes: Mapping[int, np.ndarray], items: pd.DataFrame, stretch: bool) -> pd.DataFrame:
    """`items` at each depth, with `x` and `y` from that depth's plane [item, 2], zoomed to fit the figure.

    With `stretch`, each axis is zoomed by itself.
    """
    frames = []
    for depth, points in planes.items():
        reach = np.ptp(points, axis=0) / 2
        zoom = reach if stretch else reach.max()
        x, y = ((points - points.min(0) - reach) / np.where(zoom > 0, zoom, 1)).round(2).T
        frames.append(items.assign(depth=depth, x=x, y=y))
    return pd.concat(frames)


def plane(frame: pd.DataFrame, width: int = SIZE, height: int = SIZE) -> alt.Chart:
    """The chosen depth's points, still without a mark."""
    scale = alt.Scale(domain=[-_REACH, _REACH], nice=False)
    return (
        charts.chart(frame, height, width)
        .transform_filter(charts.chosen("depth"))
        .encode(
            alt.X("x:Q", title=_ACROSS, scale=scale, axis=_BARE),
            alt.Y("y:Q", title=_UP, scale=scale, axis=_BARE),
        )
    )


def labelled(frame: pd.DataFrame, points: pd.DataFrame, height: int = SIZE) -> pd.DataFrame:
    """`frame` with `label_x` and `label_y`: a free place for each `label`, or NaN if there is none.

    Rows with a `group` are shown one group at a time, beside those that have none. Places are found for a
    phone's width, and only move apart on a wider page.
    """
    frame = frame.assign(
        label=frame.label.where(frame.label.str.len() <= _LONGEST, frame.label.str[: _LONGEST - 1] + "…")
    )
    reach = np.array([SIZE, height]) / 2
    pixels = reach / _REACH
    anchors, names = frame[["x", "y"]].to_numpy() * pixels, frame.label.to_numpy()
    groups = pd.factorize(frame["group"])[0] if "group" in frame else np.full(len(frame), -1)
    placed = np.full((len(frame), 4), np.nan)
    for depth, here in points.groupby("depth"):
        rows = (frame.depth == depth).to_numpy()
        # What is named is drawn too, even if it is only the centre of some points.
        dots = np.unique(np.vstack([here[["x", "y"]].to_numpy() * pixels, anchors[rows]]), axis=0)
        for group in np.unique(groups[rows]):
            members = rows & (groups == group)
            placed[members] = labels.place(
                anchors[members], names[members], dots, reach, placed[rows & (groups < 0)]
            )
    x, y = (placed[:, :2] / pixels).round(2).T
    return frame.assign(label_x=x, label_y=y)


def names(points: alt.Chart, **style: object) -> alt.LayerChart:
    """The labels of a `labelled` plane, each with a thread to its point.

    Layer them under the points, which they would otherwise hide from the pointer.
    """
    shown = points.transform_filter("isValid(datum.label_x)")
    # A thread ends at the side of a label that is level with its point, and otherwise at its top or foot.
    level = "abs(datum.label_y - datum.y) < 0.06"
    threads = shown.mark_rule(
        color=style.get("color", charts.INK),
        opacity=0.6,
        strokeDash=[1, 2],
        x2Offset=alt.expr(f"{level} ? (datum.label_x > datum.x ? -3 : 3) * length(datum.label) : 0"),
        y2Offset=alt.expr(f"{level} ? 0 : datum.label_y > datum.y ? 6 : -6"),
    )
    text = shown.mark_text(fontSize=labels.FONT, **style).encode(
        alt.X("label_x:Q", title=_ACROSS, axis=_BARE),
        alt.Y("label_y:Q", title=_UP, axis=_BARE),
        text="label:N",
    )
    return threads.encode(x2="label_x:Q", y2="label_y:Q") + text


def depth_slider(planes: Mapping[int, np.ndarray], depth: int) -> alt.Parameter:
    """It starts at the nearest depth to `depth` that has a plane."""
    start = min(planes, key=lambda level: abs(level - depth))
    return charts.slider("depth", min(planes), max(planes), start, "Depth")
