"""A circuit as a graph, with a row for each block and a column for each head."""

from typing import NamedTuple

import altair as alt
import numpy as np
import pandas as pd

from caseback import formats
from caseback.charts import charts
from caseback.trials.graph import Graph, Node

WIDTH = 380
_PHONE_WIDTH = 290  # Nodes are sized so that they stay apart at this width.
_NODE, _SELECTED = "#566070", "#c2267d"  # White text reads on both, and both show on a light or a dark page.
_INTO = {"q": "into a query", "k": "into a key", "v": "into a value", None: "into MLP, logits"}
_READ_BY = {"q": "the query of ", "k": "the key of ", "v": "the value of ", None: ""}
_SIGNS = ["for the answer", "against it"]
_COLOURS = [*charts.PALETTE[:3], charts.GREY]


class _Place(NamedTuple):
    column: float
    row: float


def diagram(graph: Graph, edges: pd.DataFrame, selection: alt.Parameter | None) -> alt.LayerChart:
    """`edges`, each with a `sender` and a `receiver`, and the nodes that they join.

    If they have a `rank` and an `attribution`, the slider `size` says how many are shown, and the larger are
    wider. `selection`, if any, is of the field `head`, which every node has: see `key_of`.
    """
    is_ranked = "rank" in edges
    edges = edges if is_ranked else edges.assign(rank=range(len(edges)), attribution=np.nan)
    shown = "datum.rank < chosen_size" if is_ranked else "true"
    blocks, heads = len(graph.blocks), _columns(graph)
    pitch = float(np.clip(800 / (blocks + 1), 22, 42))
    radius = min(9.5, pitch / 3, 0.47 * _PHONE_WIDTH / (heads + 2))
    height = round(pitch * (blocks + 1.8))
    numbered = radius >= 7
    across = alt.Axis(values=list(range(heads)), grid=False, ticks=False, domain=False, labelOverlap=True)
    up = alt.Axis(
        values=list(range(blocks)), format="d", grid=False, ticks=False, domain=False, tickCount=blocks
    )
    x = alt.X("column:Q", title="Head", axis=across, scale=alt.Scale(domain=[-0.7, heads + 1.8], nice=False))
    y = alt.Y("row:Q", title="Block", axis=up, scale=alt.Scale(domain=[-1.4, blocks + 0.5], nice=False))

    def layer(frame: pd.DataFrame) -> alt.Chart:
        return charts.chart(frame, height, WIDTH).encode(x, y)

    picked = f"{selection.name}.head[0]" if selection else "null"
    grid = pd.DataFrame([_place(graph, node) for node in graph.senders[1:]])
    nodes = _nodes(graph, edges)
    fill = alt.when(f"datum.head === {picked}").then(alt.value(_SELECTED)).otherwise(alt.value(_NODE))
    tooltip = ["node:N", *[alt.Tooltip("joins:Q", title="joins at size")] * is_ranked]
    discs = (
        layer(nodes[nodes.is_head])
        .transform_filter(shown)
        .mark_circle(size=(2 * radius) ** 2, opacity=1, cursor="pointer")
        .encode(fill=fill, tooltip=tooltip)
    )
    boxes = layer(nodes[~nodes.is_head]).transform_filter(shown).encode(tooltip=tooltip)
    written = nodes if numbered else nodes[~nodes.is_head]
    return alt.layer(
        layer(grid).mark_circle(size=9, color=charts.GREY, opacity=0.45),
        _lines(layer(_courses(graph, edges)).transform_filter(shown), picked, is_ranked),
        boxes.mark_rect(
            width=alt.expr("8 + 6 * length(datum.text)"), height=15, cornerRadius=4, cursor="pointer"
        ).encode(fill=fill),
        discs.add_params(selection) if selection else discs,
        layer(written).transform_filter(shown).mark_text(color="white", fontSize=10).encode(text="text:N"),
    )


def key_of(node: Node) -> str:
    """What a selection calls a node: "9.9" for a head, and otherwise its name, such as "m0"."""
    return node.name if node.head is None else f"{node.block}.{node.head}"


def _columns(graph: Graph) -> int:
    """How many the heads take. A model with no attention has one."""
    return max(max(block.heads for block in graph.blocks), 1)


def _place(graph: Graph, node: Node) -> _Place:
    heads = _columns(graph)
    middle = (heads - 1) / 2
    if node.block is None:
        return _Place(middle, -1 if node.kind == "input" else len(graph.blocks))
    if node.kind == "mlp":  # It stands above its block's heads if it reads them.
        return _Place(heads + 0.6, node.block + (0 if graph.blocks[node.block].parallel else 0.5))
    return _Place(middle if node.head is None else node.head, node.block)


def _nodes(graph: Graph, edges: pd.DataFrame) -> pd.DataFrame:
    """Each node, with the `rank` of the first edge that touches it."""
    first: dict[Node, int] = {}
    for edge in edges.itertuples():
        for node in (edge.sender, edge.receiver.part):
            first.setdefault(node, edge.rank)
    return pd.DataFrame(
        {
            **_place(graph, node)._asdict(),
            "rank": rank,
            "joins": rank + 1,
            "node": label_of(node),
            "head": key_of(node),
            "is_head": node.head is not None,
            "text": node.name if node.head is None else str(node.head),
        }
        for node, rank in first.items()
    )


def label_of(node: Node) -> str:
    """A node in the manual's words, such as "head 9.9" or "MLP 0"."""
    if node.block is None:
        return node.kind
    if node.kind == "mlp":
        return f"MLP {node.block}"
    return f"attention {node.block}" if node.head is None else f"head {node.block}.{node.head}"


def _courses(graph: Graph, edges: pd.DataFrame) -> pd.DataFrame:
    """Where each edge starts and ends, and how it is drawn. The strongest come last, and so lie on top."""
    strongest = edges.attribution.abs().max() or 1
    rows = []
    for edge in edges.sort_values("attribution", key=abs).itertuples():
        start, end = _place(graph, edge.sender), _place(graph, edge.receiver)
        # Edges to one head's query, key and value fan out. Those within a column bow round its other nodes.
        bow = {"q": -0.35, "v": 0.35}.get(edge.receiver.letter, 0)
        across, up = end.column - start.column, end.row - start.row
        if abs(across) < 1 < up:
            bow += 0.7 * across if across else min(0.45 + 0.1 * up, 1.1)
        rows.append(
            {
                "rank": edge.rank,
                "x0": start.column,
                "y0": start.row,
                "x1": end.column,
                "y1": end.row,
                "bow": bow,
                "from": key_of(edge.sender),
                "to": key_of(edge.receiver),
                "words": _described(edge.sender, edge.receiver, edge.attribution),
                "into": _INTO[edge.receiver.letter],
                "sign": _SIGNS[edge.attribution < 0],
                "weight": round(np.nan_to_num(np.sqrt(abs(edge.attribution) / strongest), nan=0.35), 2),
            }
        )
    return pd.DataFrame(rows)


def _described(sender: Node, receiver: Node, attribution: float) -> str:
    """As in "head 8.6 → the query of head 9.9: 0.37 nats"."""
    course = f"{label_of(sender)} → {_READ_BY[receiver.letter]}{label_of(receiver)}"
    return f"{course}: {formats.number(attribution)} nats" if np.isfinite(attribution) else course


def _lines(courses: alt.Chart, picked: str, is_signed: bool) -> alt.Chart:
    """Each edge as a spline through five points, which leaves and arrives upright and is straight between.

    A mouse gets the tooltip of a line's first point. A finger and the keys find the one in its middle.
    """
    selected = f"(datum.from === {picked} || datum.to === {picked})"
    style = {"orient": "bottom", "symbolType": "stroke", "symbolSize": 300, "symbolStrokeWidth": 2}
    legend = alt.Legend(columns=2, **style)
    dashes = alt.Legend(columns=1, symbolStrokeColor=charts.GREY, **style) if is_signed else None
    return (
        courses.transform_calculate(
            point="[0, 1, 2, 3, 4]",
            rise="min(0.4 * (datum.y1 - datum.y0), 0.9)",
            width="0.4 + 4.6 * datum.weight",
            opacity=f"{selected} ? 0.95 : 0.22 + 0.5 * datum.weight",
        )
        .transform_flatten(["point"])
        .transform_calculate(
            column="[datum.x0, datum.x0, (datum.x0 + datum.x1) / 2, datum.x1, datum.x1][datum.point]"
            " + (datum.point % 4 ? datum.bow : 0)",
            # It starts under its node, and off the centre, where the node itself is read.
            row="[datum.y0 + 0.1, datum.y0 + datum.rise, (datum.y0 + datum.y1) / 2, datum.y1 - datum.rise, "
            "datum.y1][datum.point]",
        )
        .mark_line(interpolate="basis", aria=False)
        .encode(
            alt.Stroke("into:N", title=None, legend=legend).scale(
                domain=list(_INTO.values()), range=_COLOURS
            ),
            alt.StrokeWidth("width:Q", scale=None),
            alt.StrokeOpacity("opacity:Q", scale=None),
            alt.StrokeDash("sign:N", title=None, legend=dashes).scale(domain=_SIGNS, range=[[1, 0], [4, 3]]),
            tooltip=alt.when("datum.point === 0 || datum.point === 2").then("words:N"),
            detail="rank:N",
            order="point:Q",
        )
    )
