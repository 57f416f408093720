"""The stream's curves through the stack, and the heads that look at the first token."""

from typing import Any, Literal

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.charts.curves import Curves
from caseback.studies.stream.profile import REGIMES
from caseback.studies.stream.tables import Tables
from caseback.studies.study import Analysis

_COSINE = "Cosine of input with output"
_LOG = {"type": "log", "nice": False, "padding": 8}


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    tables = analysis.tables
    depths, blocks, answers = tables.depths, tables.blocks, tables.answers
    width = tables.read.sizes["width"]
    writes = {
        "input_norm": "the block's input",
        "attention_norm": "attention's write",
        "mlp_norm": "MLP's write",
    }
    counts = {
        "directions": f"for {tables.held:.0%} of the variance",
        "participation": "participation ratio",
    }
    found = {
        "stream.cosine": Curves(blocks, "block", "cosine", _COSINE),
        "stream.growth": _lines(blocks, {"growth": "growth"}, "Norm out over norm in", **_LOG),
        "stream.writes": _lines(blocks, writes, "Median norm", **_LOG),
        "stream.anchor": _lines(
            depths, {"norm": "other tokens", "first_norm": "first token"}, "Median norm", **_LOG
        ),
        "stream.width": _lines(depths, counts, f"Directions, of {width:,}", domain=[0, width], nice=False),
    }
    if "entropy" in depths:
        found["stream.agreement"] = _lines(
            depths, {"agreement": "ordinary text"}, "Share that agree with the output", domain=[0, 1]
        )
        both = depths if answers is None else depths.assign(asked=answers.entropy)
        found["stream.entropy"] = _lines(
            both, {"entropy": "ordinary text", "asked": "answered prompts"}, "Mean entropy (nats)"
        )
    if answers is not None:
        found["stream.editor"] = _lines(
            answers, {"answer_prob": "answered prompts"}, "The answer's mean probability", domain=[0, 1]
        )
    if "sink" in blocks:
        found["stream.sink"] = _lines(
            blocks, {"sink": "all heads"}, "Weight on the first token", domain=[0, 1]
        )
    return found


def figures(analysis: Analysis[Tables]) -> dict[str, Any]:
    """The study's charts, by name."""
    read, blocks = analysis.tables.read, analysis.tables.blocks
    drawn = {
        id: _cosines(blocks) if id == "stream.cosine" else lines.chart()
        for id, lines in curves(analysis).items()
    }
    if "sink" in blocks:
        heads = read.head_sink.to_dataframe("weight").dropna().reset_index().round(2)
        colour = charts.diverging("weight", "Weight on the first token", 1)
        colour = colour.scale(domain=[0, 1], range=["rgba(138,143,152,0.1)", charts.BLUE], interpolate="rgb")
        drawn["stream.heads"] = charts.grid(heads, "block", "head", colour, "Head", read.sizes["head"])
    return drawn


def _lines(frame: pd.DataFrame, series: dict[str, str], title: str, **scale: Any) -> Curves:
    """A line for each column that `series` names and `frame` has."""
    level: Literal["depth", "block"] = "depth" if "depth" in frame else "block"
    long = frame.melt(level, [name for name in series if name in frame], "series", "value").dropna()
    if scale.get("type") == "log":
        long = long[long.value > 0]
    return Curves(long.assign(series=long.series.map(series)), level, "value", title, scale)


def _cosines(blocks: pd.DataFrame) -> Any:
    found = [name for name in REGIMES if name in set(blocks.regime)]
    colours = dict(zip(REGIMES, (charts.ORANGE, charts.BLUE, *charts.PALETTE[2:4]), strict=True))
    scale = alt.Scale(domain=found, range=[colours[name] for name in found])
    base = charts.chart(blocks[["block", "cosine", "regime"]]).encode(
        charts.level_axis("block"), alt.Y("cosine:Q", title=_COSINE)
    )
    return base.mark_line(color=charts.GREY) + base.mark_point(filled=True, size=70, opacity=1).encode(
        alt.Color("regime:N", title=None, scale=scale),
        alt.Shape("regime:N", title=None, scale=alt.Scale(domain=found)),
        tooltip=["block:Q", "cosine:Q", "regime:N"],
    )
