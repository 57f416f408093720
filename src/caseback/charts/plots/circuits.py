"""Attributions to edges, as bars for the largest; and a circuit, as a graph or by its score on each pair."""

from dataclasses import replace
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.circuit import diagram
from caseback.charts.plots import arrays
from caseback.charts.plots.kit import Drawing, Look, rows
from caseback.errors import CasebackError
from caseback.trials.graph import Block, Graph, parse_edge

MOST_BARS = 20
MOST_EDGES = 2000


def of_names(result: Any) -> Any:
    """A list of edges' names, as `find_circuit` gives, in a form for `draw`. Anything else is as it was."""
    if not (isinstance(result, list | tuple) and result and all("->" in str(name) for name in result)):
        return result
    if len(result) > MOST_EDGES:
        raise CasebackError(f"A graph shows at most {MOST_EDGES:,} edges. Give the first so many.")
    edges = list(map(parse_edge, result))
    nodes = [node for edge in edges for node in edge]
    # The names do not say how large the model is, so the drawing is as large as they need.
    heads, blocks = (1 + max(getattr(node, axis) or 0 for node in nodes) for axis in ("head", "block"))
    if max(heads, blocks) > 500:
        raise CasebackError("These edges name a head or a block beyond any model's. Check their names.")
    block = Block(heads=heads, heads_write=True, heads_read=True, parallel=False)
    attrs = {
        "edges": " ".join(f"{sender.name}->{receiver.name}" for sender, receiver in edges),
        "graph": Graph(blocks=(block,) * blocks, width=0).model_dump_json(),
    }
    return xr.Dataset({"circuit": len(edges)}, attrs=attrs)


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """A result of `attribute(site="edge")` or of `circuit`."""
    name = variable or str(next(iter(result.data_vars)))
    if result[name].dims == ("edge",):
        return _largest_edges(result[name], look)
    is_circuit = {"logit_diff", "source", "target", "faithfulness", "pair_error"} <= set(result.data_vars)
    is_circuit = is_circuit and result.logit_diff.dims == ("pair",)
    edges = result.attrs.get("edges", "").split() if "graph" in result.attrs else []
    if variable is None and 0 < len(edges) <= MOST_EDGES and (is_circuit or name == "circuit"):
        drawing = _graph(Graph.model_validate_json(result.attrs["graph"]), edges)
        return replace(drawing, notes=[_fit(result)]) if is_circuit else drawing
    if is_circuit and variable in (None, "faithfulness"):
        return _scores(result, look)
    return None


def _graph(graph: Graph, names: list[str]) -> Drawing:
    edges = pd.DataFrame(map(parse_edge, names), columns=["sender", "receiver"])
    return Drawing(diagram(graph, edges, None), f"A circuit of {formats.counted(len(edges), 'edge')}")


def _fit(result: xr.Dataset) -> str:
    return f"Faithfulness {result.faithfulness.item():.2f}, pair error {result.pair_error.item():.2f}"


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
    notes = [_fit(result), *look.clipped(frame.value)]
    return Drawing(diagonal + points, "Each pair's score under the circuit", notes)
