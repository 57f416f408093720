"""Attributions to edges, as bars for the largest; and a circuit's score on each pair, against its ends."""

from dataclasses import replace

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots import arrays
from caseback.charts.plots.kit import Drawing, Look, rows

MOST_BARS = 20


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """A result of `attribute(site="edge")` or of `circuit`."""
    name = variable or str(next(iter(result.data_vars)))
    if result[name].dims == ("edge",):
        return _largest_edges(result[name], look)
    is_circuit = {"logit_diff", "source", "target", "faithfulness", "pair_error"} <= set(result.data_vars)
    if is_circuit and variable is None and result.logit_diff.dims == ("pair",):
        return _scores(result, look)
    return None


def _largest_edges(array: xr.DataArray, look: Look) -> Drawing:
    largest = array[np.argsort(-np.abs(array.values.astype(float)), kind="stable")[:MOST_BARS]]
    drawing = arrays.draw(largest.to_dataset(), None, look)
    note = f"The largest {largest.size} of {formats.counted(array.size, 'edge')}"
    return replace(drawing, notes=[note, *drawing.notes])


def _scores(result: xr.Dataset, look: Look) -> Drawing:
    """A faithful circuit's points lie on the diagonal."""
    runs = {"The circuit": result.logit_diff, "No edges": result.target}
    sources = rows(result.source).set_index("pair").value
    frame = pd.concat([rows(scores).assign(run=name) for name, scores in runs.items()])
    frame = frame.assign(source=frame.pair.map(sources))
    x = alt.X("source:Q", title="Score with every edge (nats)", scale=alt.Scale(zero=False))
    title = "Score (nats)"
    y = alt.Y("value:Q", title=title, scale=look.scale())
    colours = alt.Scale(domain=list(runs), range=[charts.BLUE, charts.GREY])
    chart = charts.chart(frame, 320, 400)
    points = chart.mark_point(filled=True).encode(
        x, y, alt.Color("run:N", title=None, scale=colours), tooltip=["pair:N", "source:Q", "value:Q"]
    )
    diagonal = chart.mark_line(color=charts.GREY, strokeDash=[4, 4]).encode(x, alt.Y("source:Q", title=title))
    note = f"Faithfulness {result.faithfulness.item():.2f}, pair error {result.pair_error.item():.2f}"
    return Drawing(
        diagonal + points, "Each pair's score under the circuit", [note, *look.clipped(frame.value)]
    )
