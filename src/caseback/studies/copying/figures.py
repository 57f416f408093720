"""Loss by position, the heads' scores and patterns, and what ablation costs."""

import altair as alt
import pandas as pd
import xarray as xr

from caseback.charts import attention, bands, charts
from caseback.charts.curves import Curves
from caseback.maths import intervals
from caseback.studies.copying.tables import Tables
from caseback.studies.study import Analysis

_SCORES = {"induction": "induction", "previous_token": "previous token"}


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    if (scores := analysis.tables.scores) is None:
        return {}
    lines = []
    for name, series in _SCORES.items():
        best = scores.loc[scores.groupby("block")[name].idxmax()]
        by_block = {
            block: intervals.mean(analysis.tables.read[name].sel(block=block, head=head))
            for block, head in zip(best.block, best["head"], strict=True)
        }
        lines.append(bands.of_estimates(by_block, "block").assign(series=series))
    frame = pd.concat(lines)
    return {"copying.two_step": Curves(frame, "block", "value", "The best head's score", {"domain": [0, 1]})}


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    tables = analysis.tables
    drawn = {"copying.in_context": _losses(tables.read)}
    if tables.scores is not None:
        drawn["copying.two_step"] = curves(analysis)["copying.two_step"].chart()
        drawn["copying.patterns"] = _explorer(tables.scores, tables.read)
    if tables.sets is not None:
        drawn["copying.heads"] = _costs(tables.sets)
    return drawn


def _losses(read: xr.Dataset) -> alt.TopLevelMixin:
    passes, title = ["first pass", "second pass"], "Mean loss (nats)"
    frame = pd.concat(
        bands.by_level(read.token_loss.values[:, number], x="position").assign(
            position=read.offset.values + number * (read.sizes["offset"] + 1), series=name
        )
        for number, name in enumerate(passes)
    )
    lines = charts.curves(frame.assign(low=frame.low.clip(lower=0)), "position", "value", title)
    return charts.banded(
        lines.encode(charts.level_axis("position", "Position of the predicted token")), title
    )


def _explorer(scores: pd.DataFrame, read: xr.Dataset) -> alt.TopLevelMixin:
    """The grid of heads, and below it the pattern of the head that is clicked or picked."""
    best = scores.loc[scores.induction.idxmax()]
    menus = {
        name: alt.binding_select(options=read[name].values.tolist(), name=f"{name.capitalize()} ")
        for name in ("head", "block")  # Vega-Lite shows them in reverse.
    }
    opened = alt.selection_point(
        name="opened",
        fields=list(menus),
        value=[{name: int(best[name]) for name in menus}],
        bind=menus,
        on="click[event.item && event.item.datum && isValid(event.item.datum.score)]",
        toggle=False,
        clear=False,
    )
    colour = alt.Color("score:Q", title="Score, or weight", scale=alt.Scale(**attention.SHADES))
    grid = (
        charts.grid(scores.round(2), "block", "head", colour, "Head", read.sizes["head"])
        .transform_calculate(score="datum[chosen_score]")
        .mark_rect(cursor="pointer", stroke=charts.ORANGE)
        .encode(
            strokeWidth=alt.when(opened).then(alt.value(2.5)).otherwise(alt.value(0)),
            tooltip=[
                "block:O",
                "head:O",
                *(alt.Tooltip(f"{name}:Q", title=title) for name, title in _SCORES.items()),
            ],
        )
        .add_params(opened)
    )
    score = charts.picker("score", list(_SCORES), "Score", labels=list(_SCORES.values()))
    return alt.vconcat(grid, _pattern(read, opened)).add_params(score)


def _pattern(read: xr.Dataset, opened: alt.Parameter) -> alt.TopLevelMixin:
    heads = pd.MultiIndex.from_product([read.block.values, read["head"].values], names=["block", "head"])
    weights = read.pattern.values.reshape(len(heads), *read.pattern.shape[2:])
    colour = alt.Color("weight:Q", title="Score, or weight", scale=alt.Scale(**attention.SHADES))
    return attention.patterns(heads.to_frame(index=False), weights, read.key_token.values, opened, colour)


def _costs(sets: pd.DataFrame) -> alt.TopLevelMixin:
    top, random = names = ["the top induction heads", "a random set"]
    frame = sets.assign(kind=[top] + [random] * (len(sets) - 1))
    points = charts.chart(frame.dropna()[::-1]).mark_point(filled=True, size=90, opacity=0.85)
    return points.encode(
        alt.X("text:Q", title="Change in loss on ordinary text (nats)", axis=alt.Axis(tickCount=8)),
        alt.Y("repeats:Q", title="Change in loss on repeats (nats)"),
        alt.Color("kind:N", title=None, scale=alt.Scale(domain=names, range=[charts.ORANGE, charts.GREY])),
        alt.Shape("kind:N", title=None, scale=alt.Scale(domain=names, range=["diamond", "circle"])),
        tooltip=[
            "heads:N",
            alt.Tooltip("repeats:Q", title="on repeats"),
            alt.Tooltip("text:Q", title="on text"),
        ],
    ) + charts.guide(x=sets.text[1:].mean(), label="random sets' mean")
