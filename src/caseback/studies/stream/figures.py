"""The stream's curves through the stack, and the heads that look at the first token."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import altair as alt
import pandas as pd

from caseback.charts import bands, charts
from caseback.charts.curves import Curves, named_items
from caseback.maths import clusters
from caseback.maths.intervals import Estimate
from caseback.studies.stream.profile import REGIMES
from caseback.studies.stream.tables import Tables
from caseback.studies.study import Analysis

_LOG = {"type": "log", "nice": False, "padding": 8}
_MEDIAN = partial(clusters.pooled, estimate=clusters.median)  # of all windows, as the section quotes it
_SHARES: dict[str, object] = {"domain": [0, 1]}


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    tables, read = analysis.tables, analysis.tables.read
    width = read.sizes["width"]
    writes = {"attention_norm": "attention's write", "mlp_norm": "MLP's write"}
    entering = _on_text(tables, {"norm": "the block's input"}, _MEDIAN).rename(columns={"depth": "block"})
    norms = _on_text(tables, {"norm": "other tokens", "first_norm": "first token"}, _MEDIAN)
    counts = {"directions": f"for {tables.held:.0%} of the variance", "participation": "participation ratio"}
    directions = tables.depths.rename(columns=counts).melt("depth", list(counts.values()), "series")
    found = {
        "stream.cosine": _lines([_on_text(tables, {"cosine": "cosine"})], "Cosine of input with output"),
        "stream.growth": _lines([_on_text(tables, {"growth": "growth"})], "Norm out over norm in", _LOG),
        "stream.writes": _lines([entering[:-1], _on_text(tables, writes)], "Median norm", _LOG),
        "stream.anchor": _lines([norms], "Median norm", _LOG),
        "stream.width": _lines(
            [directions], f"Directions, of {width:,}", {"domain": [0, width], "nice": False}
        ),
    }
    if "entropy" in read:
        agreement = _on_text(tables, {"agreement": "ordinary text"}, clusters.share)
        found["stream.agreement"] = _lines([agreement], "Share that agree with the output", _SHARES)
        entropies = [_on_text(tables, {"entropy": "ordinary text"}).assign(prompts="")]
        entropies += [_on_answers(tables, "entropy")] if tables.answered else []
        found["stream.entropy"] = _lines(entropies, "Mean entropy (nats)")
    if tables.answered:
        answers = _on_answers(tables, "answer_prob")
        found["stream.editor"] = _lines([answers], "The answer's mean probability", _SHARES)
    if "sink" in read:
        weights = _on_text(tables, {"sink": "all heads"})
        found["stream.sink"] = _lines([weights], "Weight on the first token", _SHARES)
    return found


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    read, lines = analysis.tables.read, curves(analysis)
    drawn = {id: line.chart() for id, line in lines.items()}
    drawn["stream.cosine"] = _cosines(lines["stream.cosine"], analysis.tables.blocks)
    if "sink" in read:
        heads = read.head_sink.to_dataframe("weight").dropna().reset_index().round(2)
        colour = charts.diverging("weight", "Weight on the first token", 1)
        colour = colour.scale(domain=[0, 1], range=["rgba(138,143,152,0.1)", charts.BLUE], interpolate="rgb")
        drawn["stream.heads"] = charts.grid(heads, "block", "head", colour, "Head", read.sizes["head"])
    return drawn


def _on_text(
    tables: Tables, series: dict[str, str], estimate: Callable[..., Estimate] = clusters.mean
) -> pd.DataFrame:
    """A banded line for each variable [window, depth or block] that `series` names and the capture has."""
    read, by_stretch = tables.read, partial(estimate, clusters=tables.stretches)
    frames = [
        bands.by_level(read[name].values, by_stretch, str(read[name].dims[1])).assign(series=title)
        for name, title in series.items()
        if name in read
    ]
    return pd.concat(frames) if frames else pd.DataFrame()


def _on_answers(tables: Tables, name: str) -> pd.DataFrame:
    prompts = named_items(tables.answers.prompt_text.values, "answered prompt")
    line = bands.by_level(tables.answers[name].values, partial(clusters.mean, clusters=tables.wordings))
    return line.assign(series="answered prompts", prompts=prompts)


def _lines(frames: list[pd.DataFrame], title: str, scale: dict[str, object] | None = None) -> Curves:
    frame = pd.concat(frames)
    if scale == _LOG:
        frame = frame[frame.value > 0].assign(low=lambda kept: kept.low.where(kept.low > 0))
    level: Literal["depth", "block"] = "depth" if "depth" in frame else "block"
    return Curves(frame, level, "value", title, scale or {})


def _cosines(lines: Curves, blocks: pd.DataFrame) -> alt.TopLevelMixin:
    found = [name for name in REGIMES if name in set(blocks.regime)]
    colours = dict(zip(REGIMES, (charts.ORANGE, charts.BLUE, *charts.PALETTE[2:4]), strict=True))
    scale = alt.Scale(domain=found, range=[colours[name] for name in found])
    base = charts.chart(lines.frame.merge(blocks[["block", "regime"]])).encode(
        charts.level_axis("block"), alt.Y("value:Q", title=lines.title)
    )
    band = base.mark_area(color=charts.GREY, opacity=0.25).encode(
        alt.Y("low:Q", title=lines.title), y2="high:Q"
    )
    points = base.mark_point(filled=True, size=70, opacity=1).encode(
        alt.Color("regime:N", title="Regime", scale=scale),
        alt.Shape("regime:N", title="Regime", scale=alt.Scale(domain=found)),
        tooltip=["block:Q", alt.Tooltip("value:Q", title="cosine"), "regime:N"],
    )
    return band + base.mark_line(color=charts.GREY) + points
