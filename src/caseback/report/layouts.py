"""Points in a plane, with a slider that moves them through depth."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from caseback.report import charts

SIZE = 310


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
    scale, axis = alt.Scale(domain=[-1.25, 1.25], nice=False), alt.Axis(values=[])
    return (
        charts.chart(frame, height, width)
        .transform_filter(charts.chosen("depth"))
        .encode(
            alt.X("x:Q", title="First component", scale=scale, axis=axis),
            alt.Y("y:Q", title="Second component", scale=scale, axis=axis),
        )
    )


def depth_slider(planes: Mapping[int, np.ndarray], depth: int) -> alt.Parameter:
    """It starts at the nearest depth to `depth` that has a plane."""
    start = min(planes, key=lambda own: abs(own - depth))
    return charts.slider("depth", min(planes), max(planes), start, "Depth")
