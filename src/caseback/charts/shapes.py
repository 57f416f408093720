"""A set of words as labelled points that play through depth, and its statistic among the null's."""

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts, labels

SIDE = 340
_MOST_LABELS = 40
_FILL = 0.8  # of the half-width, which leaves room for the labels


def points(layout: xr.Dataset) -> charts.Figure:
    """A shape's `layout`, with a slider for the depth if it has several. A path joins an order."""
    layout = layout if "depth" in layout.dims else layout.expand_dims("depth")
    depths, shape = layout.depth.values.tolist(), layout.attrs["shape"]
    frame = pd.concat(_placed(layout.sel(depth=depth)) for depth in depths)
    scale = alt.Scale(domain=[-SIDE / 2, SIDE / 2], nice=False)
    x, y = alt.X("x:Q", scale=scale, axis=None), alt.Y("y:Q", scale=scale, axis=None)
    base = charts.chart(None, SIDE, SIDE)
    if "group" in layout.coords:
        colour = alt.Color("group:N", legend=None)
    elif shape == "none":
        colour = alt.Color(value=charts.GREY)
    else:
        colour = alt.Color(
            "step:Q", legend=None, scale=alt.Scale(range=[charts.BLUE, charts.ORANGE], interpolate="hcl")
        )
    layers = [
        base.mark_circle(size=70, opacity=1).encode(x, y, colour, tooltip=["word:N"]),
        base.mark_text(fontSize=labels.FONT)
        .transform_filter("isValid(datum.label_x)")
        .encode(
            alt.X("label_x:Q", scale=scale, axis=None),
            alt.Y("label_y:Q", scale=scale, axis=None),
            text="word:N",
        ),
    ]
    if shape not in ("none", "clusters", "plane"):
        route = "linear-closed" if layout.attrs["closed"] else "linear"
        path = base.mark_line(color=charts.GREY, strokeWidth=1, interpolate=route)
        layers.insert(0, path.encode(x, y, order="step:Q"))
    chart = alt.layer(*layers, data=charts.data(frame))
    if len(depths) == 1:
        return chart
    first = layout.attrs["best_depth"] if layout.attrs["best_depth"] in depths else depths[0]
    if depths == list(range(depths[0], depths[-1] + 1)):
        chooser = charts.slider("depth", depths[0], depths[-1], first, "Depth")
    else:
        chooser = charts.picker("depth", depths, "Depth", first)
    return chart.transform_filter(charts.chosen("depth")).add_params(chooser)


def _placed(layout: xr.Dataset) -> pd.DataFrame:
    """One depth's points and labels, in pixels from the centre. Both axes have one scale."""
    spots = layout.points.values - (layout.points.values.max(0) + layout.points.values.min(0)) / 2
    spots = spots * _FILL * SIDE / 2 / max(abs(spots).max(), 1e-12)
    words = [formats.printable(word) for word in layout.word.values.tolist()]
    named = slice(None, None, -(-len(words) // _MOST_LABELS))
    boxes = np.full((len(words), 4), np.nan)
    boxes[named] = labels.place(spots[named], words[named], spots, np.full(2, SIDE / 2), np.empty((0, 4)))
    frame = pd.DataFrame(np.c_[spots, boxes[:, :2]].round(1), columns=["x", "y", "label_x", "label_y"])
    groups = {"group": layout.group.values} if "group" in layout.coords else {}
    return frame.assign(word=words, step=range(len(words)), depth=layout.depth.item(), **groups)


def among_draws(observed: float, draws: np.ndarray, title: str, noun: str) -> charts.Figure:
    """A histogram of the null's `draws`, which are called `noun`, with a line at the words' own value."""
    counts, edges = np.histogram(draws, 30, (min(draws.min(), observed), max(draws.max(), observed)))
    frame = pd.DataFrame({"from": edges[:-1], "to": edges[1:], "count": counts})
    bars = charts.chart(frame, 90, SIDE).mark_rect(color=charts.GREY)
    x, y = alt.X("from:Q", title=title, scale=alt.Scale(zero=False)), alt.Y("count:Q", title=noun)
    return bars.encode(x, y, x2="to:Q", y2=alt.datum(0)) + charts.guide(90, "these words", SIDE, x=observed)
