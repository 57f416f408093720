"""Each circuit as a graph, with its faithfulness and its heads' attention; and faithfulness by size."""

import altair as alt
import pandas as pd

from caseback import formats
from caseback.charts import attention, charts
from caseback.charts.circuit import diagram, key_of, label_of
from caseback.studies.circuit.tables import Circuit, Tables
from caseback.studies.study import Analysis
from caseback.trials.graph import INPUT, Node

_SIDE = 210  # pixels across the panels beside the graph
_RANKINGS = ["learned mask", "attribution alone"]


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    tables, drawn = analysis.tables, {}
    for task, circuit in tables.circuits.items():
        drawn[f"circuit.graph.{task}"] = _explorer(tables, circuit)
        drawn[f"circuit.sizes.{task}"] = _by_size(tables, circuit)
    return drawn


def _explorer(tables: Tables, circuit: Circuit) -> alt.TopLevelMixin:
    """The graph, and beside it the faithfulness at the slider's size and the selected head's attention."""
    stops = tables.sizes.slider
    edges = circuit.edges.head(stops[-1])
    slider = alt.binding_range(min=stops[0], max=stops[-1], step=stops.step, name="Size ")
    size = alt.param(name="chosen_size", bind=slider, value=tables.sizes.opening)
    points = circuit.learned.points[circuit.learned.points["size"].isin(stops)]
    few = formats.counted(circuit.captured.sizes["curve_pair"], "pair")
    nodes = _drawn(edges)
    read = set(circuit.captured.pattern.values) if "pattern" in circuit.captured else set()
    heads = [key_of(node) for node in nodes if key_of(node) in read]
    at_first = [key_of(node) for node in _drawn(edges.head(tables.sizes.opening))]
    offered = sorted(
        nodes, key=lambda node: (node != INPUT, node.block is None, node.block, node.kind, node.head or 0)
    )
    menu = alt.binding_select(
        options=list(map(key_of, offered)), labels=list(map(label_of, offered)), name="Part "
    )
    selection = alt.selection_point(
        name="opened",
        fields=["head"],
        value=[{"head": next((key for key in at_first if key in read), at_first[0])}],
        bind={"head": menu},
        on="click[event.item && event.item.datum && event.item.datum.node]",
        toggle=False,
        clear=False,
    )
    panels = [*([_attention(circuit, heads, selection)] if heads else []), _faithfulness(points, few)]
    # On a phone the panels go below the graph, so its title repeats what the slider changes.
    said = {point.size: f"{formats.number(point.value, 2)} on {few}" for point in points.itertuples()}
    said[tables.sizes.judged] = formats.number(circuit.alone.faithfulness.value)
    total = formats.number(tables.sizes.edges)
    readings = [f"{formats.counted(stop, 'edge')} of {total}: faithfulness {said[stop]}" for stop in stops]
    listed = alt.param(name="readings", value=readings)
    title = alt.Title(alt.expr(f"readings[(chosen_size - {stops[0]}) / {stops.step}]"))
    graph = diagram(tables.graph, edges, selection).properties(title=title)
    beside = alt.vconcat(*panels, spacing=24).resolve_scale(color="independent")
    whole = alt.hconcat(graph, beside, spacing=14).add_params(size, listed)
    return whole.resolve_scale(stroke="independent", strokeDash="independent")


def _drawn(edges: pd.DataFrame) -> list[Node]:
    """The nodes that these edges join, from the one that sends the most attribution down."""
    sent: dict[Node, float] = {}
    for edge in edges.itertuples():
        for node, amount in ((edge.sender, edge.attribution), (edge.receiver.part, 0)):
            sent[node] = sent.get(node, 0) + amount
    return sorted(sent, key=lambda node: -sent[node])


def _faithfulness(points: pd.DataFrame, few: str) -> alt.TopLevelMixin:
    base = charts.chart(points, 130, _SIDE).encode(
        alt.X("size:Q", title="Edges", scale=alt.Scale(nice=False, zero=True), axis=alt.Axis(tickCount=4))
    )
    line = base.encode(alt.Y("value:Q", title="Faithfulness"))
    marked = line.transform_filter(charts.chosen("size")).encode(tooltip=_tooltip())
    return alt.layer(
        base.mark_area(color=charts.BLUE, opacity=0.16).encode(
            alt.Y("low:Q", title="Faithfulness"), y2="high:Q"
        ),
        charts.guide(130, y=1).properties(width=_SIDE),
        line.mark_line(color=charts.BLUE),
        marked.mark_circle(size=90, opacity=1, color=charts.BLUE),
        title=alt.Title(
            "The circuit alone", subtitle=f"On {few}; 1 is the whole model", subtitleColor=charts.INK
        ),
    )


def _attention(circuit: Circuit, heads: list[str], selection: alt.Parameter) -> alt.TopLevelMixin:
    legend = alt.Legend(orient="bottom", gradientLength=110, titleOrient="left", values=[0, 0.5, 1])
    colour = alt.Color("weight:Q", title="Weight", scale=alt.Scale(**attention.SHADES), legend=legend)
    weights, tokens = circuit.captured.weight.sel(pattern=heads).values, circuit.captured.token.values
    drawn = attention.patterns(pd.DataFrame({"head": heads}), weights, tokens, selection, colour)
    picked = f"{selection.name}.head[0]"
    title = alt.Title(
        alt.expr(
            f"indexof({picked}, '.') > 0 ? 'Where head ' + {picked} + ' looks' : 'Only heads have a pattern'"
        )
    )
    return drawn.properties(width=_SIDE, height=_SIDE, title=title)


def _by_size(tables: Tables, circuit: Circuit) -> alt.TopLevelMixin:
    curves = zip(_RANKINGS, (circuit.learned, circuit.attributed), strict=True)
    frame = pd.concat(curve.points.assign(series=name) for name, curve in curves)
    frame["share"] = frame["size"] / tables.sizes.edges
    axis = alt.Axis(values=[0.001, 0.01, 0.1, 1], format="~%")
    base = charts.chart(frame).encode(
        alt.X("share:Q", title="Share of all edges", scale=alt.Scale(type="log", nice=False), axis=axis),
        alt.Color("series:N", title="Edges ranked by", scale=alt.Scale(domain=_RANKINGS)).legend(
            symbolOpacity=1
        ),
    )
    return alt.layer(
        base.mark_area(opacity=0.16).encode(alt.Y("low:Q", title="Faithfulness"), y2="high:Q"),
        charts.guide(y=1),
        charts.guide(label="the judged size", x=tables.sizes.judged / tables.sizes.edges),
        base.mark_line(point={"size": 18}, strokeWidth=2).encode(
            alt.Y("value:Q", title="Faithfulness"),
            tooltip=[alt.Tooltip("series:N", title="ranked by"), *_tooltip()],
        ),
    )


def _tooltip() -> list[alt.Tooltip]:
    titles = {
        "size": "edges",
        "value": "faithfulness",
        "low": "95% from",
        "high": "95% to",
        "error": "pair error",
    }
    return [alt.Tooltip(f"{field}:Q", title=title) for field, title in titles.items()]
