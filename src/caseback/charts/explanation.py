"""An explanation as a graph: tokens along the bottom, heads and neurons above them, and the answer on top.

A prompt's text is only ever data here. No expression is made of it.
"""

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.explanation_tables import ANSWER_Y, CONTEXTS, LINE, ROW, Layout, nats

_SELECTED = "#c2267d"
_CELL, _BAR = 22, 32  # pixels: the height of a token, and of all of a head's attention
_CHARACTER = 5.9  # pixels
_NARROW = "(width < 480)"
_LEFT, _RIGHT = f"({_NARROW} ? 54 : 92)", f"({_NARROW} ? 80 : 96)"  # for the nodes' names, and their numbers
_SPAN = f"(width - {_LEFT} - {_RIGHT})"
_PICKED = "(picked.rank ? picked.rank[0] : -2)"
_SIGN = alt.when("datum.value < 0").then(alt.value(charts.ORANGE)).otherwise(alt.value(charts.BLUE))


def graph_chart(graph: xr.Dataset, with_panel: bool = False) -> alt.LayerChart:
    """The slider `nodes` prunes it. The panel, which a paper can do without, describes the selected node."""
    layout = Layout(graph)
    height = layout.panel_y + (LINE * (4 + CONTEXTS) if with_panel else -56)
    sheet = _Sheet(layout, height)
    picked = alt.selection_point(
        name="picked",
        fields=["rank"],
        toggle=False,
        clear=False,
        value=[{"rank": 0}] * with_panel or alt.Undefined,
    )
    layers = [
        sheet.layer(layout.readings)
        .transform_filter(charts.chosen("nodes"))
        .mark_text(**_text(0, fontSize=12))
        .encode(text="text:N"),
        *_rows(sheet),
        _edges(sheet),
        *_tokens(sheet),
        *_answer(sheet),
        *_nodes(sheet, picked),
        *(_panel(sheet) if with_panel else ()),
    ]
    slider = charts.slider("nodes", 1, layout.count, layout.count, "Nodes")
    return alt.layer(*layers).add_params(slider).properties(width=charts.WIDTH, height=height)


class _Sheet:
    """Layers in one frame. Columns are as wide as their tokens if those fit, and otherwise all alike."""

    def __init__(self, layout: Layout, height: int) -> None:
        self.layout, self.height = layout, height
        widths = np.maximum(layout.tokens.label.str.len() + 1.2, 4.4).to_numpy()
        self.fits = f"({_SPAN} >= {_CHARACTER * widths.sum():.0f})"
        self._ends = (np.concatenate([[0], widths.cumsum()]) / widths.sum()).round(4).tolist()

    def layer(self, frame: pd.DataFrame) -> alt.Chart:
        y = alt.Y("y:Q", axis=None, scale=alt.Scale(domain=[self.height, 0], nice=False, zero=False))
        return charts.chart(frame, self.height).encode(y)

    def start(self, column: str) -> str:
        """An expression for where a column begins."""
        even = f"({column}) / {len(self._ends) - 1}"
        return f"({_LEFT} + {_SPAN} * ({self.fits} ? {self._ends}[{column}] : {even}))"

    def centre(self, column: str) -> str:
        return f"(({self.start(column)} + {self.start(column + ' + 1')}) / 2)"

    def nodes(self) -> alt.Chart:
        return self.layer(self.layout.nodes).transform_filter("datum.rank < chosen_nodes")


def _text(x: float | str, align: str = "left", **style: object) -> dict:
    return {"x": alt.expr(str(x)), "align": align, "baseline": "middle", "fontSize": 11} | style


def _across(start: str, end: str) -> dict:
    return {"x": alt.expr(start), "x2": alt.expr(end)}


def _rows(sheet: _Sheet) -> list[alt.Chart]:
    """Each node's name and its two numbers."""
    nodes, headings = sheet.nodes(), sheet.layer(pd.DataFrame({"y": [ANSWER_Y + 18]}))
    named = nodes.transform_calculate(text=f"{_NARROW} ? datum.short : datum.name")
    places = {"share": "width - 44", "ablated": "width - 2"}
    return [
        nodes.mark_rule(color=charts.GREY, opacity=0.18, **_across(_LEFT, f"width - {_RIGHT}")),
        named.mark_text(**_text(2)).encode(text="text:N"),
        *(nodes.mark_text(**_text(x, "right")).encode(text=f"{name}:N") for name, x in places.items()),
        *(
            headings.mark_text(text=name, **_text(x, "right", fontWeight=600, fontSize=10))
            for name, x in places.items()
        ),
    ]


def _edges(sheet: _Sheet) -> alt.Chart:
    """Splines that arrive from the side. Those within a column bow toward the middle, round its nodes."""
    is_picked = f"(datum.sender === {_PICKED} || datum.receiver === {_PICKED})"
    bow = f"min(8 + 0.45 * datum.rise, 0.4 * {_SPAN}) * (datum.x0 > width / 2 ? -1 : 1)"
    return (
        sheet.layer(sheet.layout.edges)
        .transform_filter("datum.sender < chosen_nodes && datum.receiver < chosen_nodes")
        .transform_calculate(x0=sheet.centre("datum.column0"), x1=sheet.centre("datum.column1"))
        .transform_calculate(rise="datum.y0 - datum.y1", point="[0, 1, 2, 3]")
        .transform_flatten(["point"])
        .transform_calculate(
            bow=f"datum.x0 === datum.x1 && datum.rise > {ROW + 4} ? {bow} : 0",
            thickness="0.6 + 5 * datum.weight",
            opacity=f"{is_picked} ? 0.9 : 0.22 + 0.35 * datum.weight",
        )
        .transform_calculate(
            x="lerp([datum.x0, datum.x1], [0, 0, 0.4, 1][datum.point]) + (datum.point % 3 ? datum.bow : 0)",
            y="datum.y0 - datum.rise * (datum.bow ? [0, 0.2, 0.8, 1] : [0, 0.55, 0.97, 1])[datum.point]",
        )
        .mark_line(interpolate="basis", aria=False)
        .encode(
            alt.X("x:Q", scale=None),
            alt.StrokeWidth("thickness:Q", scale=None),
            alt.StrokeOpacity("opacity:Q", scale=None),
            stroke=_SIGN,
            detail="edge:N",
            order="point:Q",
        )
    )


def _tokens(sheet: _Sheet) -> list[alt.Chart]:
    """Their cells, labels and shares; the biases' beside them; and where the selected head looks."""
    layout, top, fits = sheet.layout, sheet.layout.tokens_y, sheet.fits
    biases = float(layout.graph.biases)
    limit = max(layout.tokens.value.abs().max(), abs(biases)) or 1
    shade = {"fill": _SIGN, "fillOpacity": alt.FillOpacity("shade:Q", scale=None), "y2": "foot:Q"}

    def cells(frame: pd.DataFrame) -> alt.Chart:
        return sheet.layer(
            frame.assign(y=top, foot=top + _CELL, shade=0.05 + 0.6 * frame.value.abs() / limit)
        )

    tokens, middle = cells(layout.tokens), sheet.centre("datum.column")
    ends = _across(f"{sheet.start('datum.column')} + 0.5", f"{sheet.start('datum.column + 1')} - 0.5")
    label = _text(middle, alt.expr(f"{fits} ? 'center' : 'right'"), angle=alt.expr(f"{fits} ? 0 : 295"))
    looks = sheet.layer(layout.looks.assign(y=top - 2 - _BAR * layout.looks.weight, foot=top - 2))
    layers = [
        looks.transform_filter(f"datum.rank === {_PICKED} && datum.rank < chosen_nodes")
        .mark_rect(fill=_SELECTED, opacity=0.8, **_across(f"{middle} - 4", f"{middle} + 4"))
        .encode(y2="foot:Q"),
        tokens.mark_rect(cornerRadius=3, **ends).encode(
            **shade, tooltip=["token:N", "position:N", "share:N"]
        ),
        tokens.mark_text(yOffset=alt.expr(f"{fits} ? {_CELL / 2} : {_CELL + 5}"), **label).encode(
            text="label:N"
        ),
        tokens.transform_filter(fits)
        .mark_text(**_text(middle, "center", dy=_CELL + 9, fontSize=9.5, opacity=0.8))
        .encode(text="share:N"),
    ]
    if biases:
        cell = cells(pd.DataFrame({"value": [biases], "biases": [nats(biases)]}))
        layers += [
            cell.mark_rect(cornerRadius=3, **_across("width - 56", "width")).encode(
                **shade, tooltip=["biases:N"]
            ),
            cell.mark_text(text="biases", **_text("width - 28", "center", dy=_CELL / 2, fontStyle="italic")),
            cell.mark_text(**_text("width - 28", "center", dy=_CELL + 9, fontSize=9.5, opacity=0.8)).encode(
                text="biases:N"
            ),
        ]
    return layers


def _answer(sheet: _Sheet) -> list[alt.Chart]:
    text = formats.token(sheet.layout.graph.attrs["answer"])[:20]
    answer = sheet.layer(pd.DataFrame({"y": [ANSWER_Y], "text": [text]}))
    middle = sheet.centre(str(sheet.layout.column_of[-1]))
    return [
        answer.mark_rect(
            x=alt.expr(middle), width=14 + 7 * len(text), height=20, cornerRadius=5, fill="#566070"
        ),
        answer.mark_text(**_text(middle, "center", color="white", fontSize=12, fontWeight=600)).encode(
            text="text:N"
        ),
    ]


def _nodes(sheet: _Sheet, picked: alt.Parameter) -> list[alt.Chart]:
    """A band over each row selects its node, since a finger would miss the mark."""
    nodes, largest = sheet.nodes(), sheet.layout.nodes.value.abs().max() or 1
    marks = nodes.transform_calculate(area=f"45 + 170 * abs(datum.value) / {largest:.4g}").mark_point(
        x=alt.expr(sheet.centre("datum.column")), filled=True, opacity=1
    )
    shapes = alt.Scale(domain=["neuron", "head"], range=["circle", "square"])
    band = nodes.mark_rect(
        height=ROW, cornerRadius=3, fill=_SELECTED, cursor="pointer", **_across("0", "width")
    )
    tooltip = [alt.Tooltip("name:N", title="node"), "token:N", "share:N", "ablated:N", "promotes:N"]
    opacity = alt.when(f"datum.rank === {_PICKED}").then(alt.value(0.12)).otherwise(alt.value(0))
    return [
        marks.encode(
            alt.Size("area:Q", scale=None), alt.Shape("kind:N", scale=shapes, legend=None), fill=_SIGN
        ),
        band.encode(opacity=opacity, tooltip=tooltip).add_params(picked),
    ]


def _panel(sheet: _Sheet) -> list[alt.Chart]:
    """It moves up when no slanted labels need the room. A long context loses its beginning."""
    split = "min(0.62 * width, 330)"
    room = f"floor({split} / {_CHARACTER})"
    before = f"length(datum.before) > {room} ? '…' + slice(datum.before, 1 - {room}) : datum.before"
    lines = sheet.layer(sheet.layout.panel).transform_filter(f"datum.rank === {_PICKED}")
    lines, lift = lines.transform_calculate(shown=before), alt.expr(f"{sheet.fits} ? -36 : 0")
    weight = alt.expr(f"datum.y === {sheet.layout.panel_y} ? 700 : 400")
    styles = {
        "text": _text(2, fontSize=12, fontWeight=weight, limit=alt.expr("width - 4")),
        "shown": _text(split, "right", opacity=0.75),
        "peak": _text(split, dx=4, fontWeight=700, limit=alt.expr("0.36 * width")),
    }
    return [lines.mark_text(dy=lift, **style).encode(text=f"{name}:N") for name, style in styles.items()]
