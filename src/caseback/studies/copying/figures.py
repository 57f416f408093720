"""Loss by position, the heads' scores and patterns, and what ablation costs."""

import string
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import bands, charts
from caseback.charts.curves import Curves
from caseback.maths import intervals
from caseback.studies.copying.tables import Tables
from caseback.studies.study import Analysis

_SCORES = {"induction": "induction", "previous_token": "previous token"}
# A weight is written as one of these characters, so that every head's pattern fits on the page.
_LEVELS = (string.digits + string.ascii_letters)[:51]
_SHADES = {"domain": [0, 1], "range": ["rgba(138,143,152,0.1)", charts.BLUE], "interpolate": "rgb"}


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


def figures(analysis: Analysis[Tables]) -> dict[str, Any]:
    """The study's charts, by name."""
    tables = analysis.tables
    drawn = {"copying.in_context": _losses(tables.read)}
    if tables.scores is not None:
        drawn["copying.two_step"] = curves(analysis)["copying.two_step"].chart()
        drawn["copying.patterns"] = _explorer(tables.scores, tables.read)
    if tables.sets is not None:
        drawn["copying.heads"] = _costs(tables.sets)
    return drawn


def _losses(read: xr.Dataset) -> Any:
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


def _explorer(scores: pd.DataFrame, read: xr.Dataset) -> Any:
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
    colour = alt.Color("score:Q", title="Score, or weight", scale=alt.Scale(**_SHADES))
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


def _pattern(read: xr.Dataset, opened: Any) -> Any:
    size = read.sizes["key"]
    query, key = np.tril_indices(size)
    levels = np.rint(read.pattern.values[:, :, query, key].astype(float) * (len(_LEVELS) - 1)).astype(int)
    cells = ["".join(row) for row in np.array(list(_LEVELS))[levels].reshape(-1, len(query))]
    heads = pd.MultiIndex.from_product([read.block.values, read["head"].values], names=["block", "head"])
    labels = alt.param(name="tokens", value=[formats.token(token) for token in read.key_token.values])

    def axis(angle: int) -> alt.Axis:
        return alt.Axis(
            labelExpr="tokens[datum.value]", labelAngle=angle, labelLimit=80, ticks=False, domain=False
        )

    return (
        charts.chart(heads.to_frame(index=False).assign(cells=cells), height=max(12 * size, 200))
        .transform_filter(opened)
        .transform_calculate(cell="sequence(length(datum.cells))")
        .transform_flatten(["cell"])
        # Row q of a triangle starts at cell q(q + 1)/2.
        .transform_calculate(query="floor((sqrt(8 * datum.cell + 1) - 1) / 2)")
        .transform_calculate(
            key="datum.cell - datum.query * (datum.query + 1) / 2",
            weight=f"indexof('{_LEVELS}', datum.cells[datum.cell]) / {len(_LEVELS) - 1}",
        )
        .transform_calculate(looking="tokens[datum.query]", at="tokens[datum.key]")
        .mark_rect()
        .encode(
            alt.X("key:O", title="The token looked at", axis=axis(-90)),
            alt.Y("query:O", title="The token that looks", axis=axis(0)),
            alt.Color("weight:Q", title="Score, or weight", scale=alt.Scale(**_SHADES)),
            tooltip=["block:O", "head:O", "looking:N", "at:N", "weight:Q"],
        )
        .add_params(labels)
    )


def _costs(sets: pd.DataFrame) -> Any:
    top, random = names = ["the top induction heads", "a random set"]
    frame = sets.assign(kind=[top] + [random] * (len(sets) - 1))
    points = charts.chart(frame[::-1]).mark_point(filled=True, size=90, opacity=0.85)
    return points.encode(
        alt.X("text:Q", title="Change in loss on ordinary text (nats a token)", axis=alt.Axis(tickCount=8)),
        alt.Y("repeats:Q", title="Change in loss on repeats (nats a token)"),
        alt.Color("kind:N", title=None, scale=alt.Scale(domain=names, range=[charts.ORANGE, charts.GREY])),
        alt.Shape("kind:N", title=None, scale=alt.Scale(domain=names, range=["diamond", "circle"])),
        tooltip=[
            "heads:N",
            alt.Tooltip("repeats:Q", title="on repeats"),
            alt.Tooltip("text:Q", title="on text"),
        ],
    ) + charts.guide(x=sets.text[1:].mean(), label="random sets' mean")
