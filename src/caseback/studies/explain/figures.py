"""The graph, and each node's share against its ablation."""

import altair as alt
import pandas as pd
import xarray as xr

from caseback.charts import charts
from caseback.charts.explanation import graph_chart
from caseback.studies.explain.analyse import Tables
from caseback.studies.study import Analysis


def figures(analysis: Analysis[Tables]) -> dict[str, charts.Figure]:
    """The study's charts, by name."""
    graph = analysis.tables.graph
    return {"explain.graph": graph_chart(graph, with_panel=True), "explain.ablations": _ablations(graph)}


def _ablations(graph: xr.Dataset) -> charts.Figure:
    nodes = graph[["kind", "share", "ablated"]].to_dataframe().reset_index()
    ends = [min(nodes.share.min(), 0), max(nodes.share.max(), 0)]
    x, y = alt.X("share:Q", title="Share (nats)"), alt.Y("ablated:Q", title="Lost when ablated (nats)")
    diagonal = charts.chart(pd.DataFrame({"share": ends, "ablated": ends}), 260, 420)
    shapes = alt.Scale(domain=["neuron", "head"], range=["circle", "square"])
    points = charts.chart(nodes, 260, 420).mark_point(filled=True, size=70, color=charts.BLUE)
    told = ["node:N", "share:Q", alt.Tooltip("ablated:Q", title="lost when ablated")]
    return alt.layer(
        diagonal.mark_line(color=charts.GREY, strokeDash=[4, 4]).encode(x, y),
        points.encode(x, y, alt.Shape("kind:N", title=None, scale=shapes), tooltip=told),
    )
