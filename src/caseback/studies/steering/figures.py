"""Dose curves with their null band, the slope by block and by prompt, and the cost on ordinary text."""

from typing import Any

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.charts.curves import Curves
from caseback.studies.steering.tables import ContrastTables, Tables
from caseback.studies.study import Analysis

_DOSE = alt.X(
    "dose:Q",
    title="Dose (share of a typical state's norm)",
    scale=alt.Scale(nice=False, padding=12),
    axis=alt.Axis(tickCount=8),
)
_SLOPE = "Slope (log-odds for each unit of dose)"
_REAL = charts.Entry("the direction", charts.BLUE)
_RANDOM = charts.Entry("random directions", charts.GREY, "square")
_SHUFFLED = charts.Entry("shuffled labels", charts.ORANGE, "square")


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    return {f"{own.id}.blocks": _slope_by_block(own) for own in analysis.tables.contrasts.values()}


def figures(analysis: Analysis[Tables]) -> dict[str, Any]:
    """The study's charts, by name."""
    drawn = {}
    for own in analysis.tables.contrasts.values():
        drawn[own.id] = _doses(own)
        drawn[f"{own.id}.blocks"] = _blocks(own)
        drawn[f"{own.id}.slopes"] = _slopes(own)
        drawn[f"{own.id}.cost"] = _cost(own)
    return drawn


def _slope_by_block(own: ContrastTables) -> Curves:
    return Curves(own.blocks.assign(series="direction"), "block", "slope", _SLOPE)


def _doses(own: ContrastTables) -> Any:
    means = own.curves[own.curves.block.isin(own.band.block)]
    y = {"title": "Log-odds of positive over negative", "scale": alt.Scale(zero=False)}
    areas = [
        charts.chart(frame)
        .mark_area(color=entry.colour, opacity=opacity)
        .encode(_DOSE, alt.Y("low:Q", **y), y2="high:Q")
        for frame, entry, opacity in (
            (own.shuffled, _SHUFFLED, 0.2),
            (own.band, _RANDOM, 0.5),
            (means, _REAL, 0.2),
        )
    ]
    line = charts.chart(means).mark_line(color=charts.BLUE, point={"color": charts.BLUE}, strokeWidth=2)
    tooltip = ["block:Q", "dose:Q", alt.Tooltip("log_odds:Q", title="log-odds")]
    line = line.encode(_DOSE, alt.Y("log_odds:Q", **y), tooltip=tooltip)
    drawing = alt.layer(*(part.transform_filter(charts.chosen("block")) for part in (*areas, line)))
    shuffled = _SHUFFLED._replace(name=f"{_SHUFFLED.name}, at block {own.middle}")
    return charts.keyed(drawing, _REAL, _RANDOM, shuffled).add_params(
        charts.picker("block", own.band.block.unique(), "Block", own.middle)
    )


def _blocks(own: ContrastTables) -> Any:
    draws = own.controls["shuffled"]
    shuffled = pd.DataFrame({"block": [own.middle], "low": draws.min(), "high": draws.max()})
    encoding = charts.level_axis("block"), alt.Y("low:Q", title=_SLOPE), alt.Y2("high:Q")
    bars = [
        charts.chart(frame).mark_rule(color=entry.colour, strokeWidth=width, opacity=0.7).encode(*encoding)
        for frame, entry, width in ((shuffled, _SHUFFLED, 12), (own.band_slopes, _RANDOM, 6))
    ]
    drawing = alt.layer(charts.guide(x=own.middle, label="judged"), *bars, _slope_by_block(own).chart())
    return charts.keyed(drawing, _REAL, _RANDOM, _SHUFFLED)


def _slopes(own: ContrastTables) -> Any:
    rows = {"random": _RANDOM.name, "shuffled": _SHUFFLED.name}
    frame = pd.concat(
        [
            own.prompts.assign(row="each prompt"),
            *(pd.DataFrame({"slope": own.controls[name], "row": row}) for name, row in rows.items()),
        ]
    )
    frame = frame.assign(name=frame.pop("prompt").fillna("one of the " + frame.row))
    colours = [entry.colour for entry in (_REAL, _RANDOM, _SHUFFLED)]
    ticks = charts.chart(frame, 120, charts.WIDTH - 70).mark_tick(thickness=2, opacity=0.7)
    ticks = ticks.encode(
        alt.X("slope:Q", title=_SLOPE),
        alt.Y("row:N", title=None, sort=None),
        alt.Color("row:N", legend=None, scale=alt.Scale(domain=list(frame.row.unique()), range=colours)),
        tooltip=[alt.Tooltip("name:N", title="of"), "slope:Q"],
    )
    mean = charts.guide(120, "the direction's mean", charts.WIDTH - 70, x=own.prompts.slope.mean())
    return ticks + mean


def _cost(own: ContrastTables) -> Any:
    y = alt.Y("cost:Q", title="Change in loss (nats a token)")
    random = charts.chart(own.random_costs[["dose", "cost"]], 200).mark_circle(color=charts.GREY, size=35)
    real = charts.chart(own.costs, 200).mark_line(
        color=charts.BLUE, point={"color": charts.BLUE}, strokeWidth=2
    )
    tooltip = ["dose:Q", alt.Tooltip("cost:Q", title="change in loss")]
    drawing = alt.layer(*(part.encode(_DOSE, y, tooltip=tooltip) for part in (random, real)))
    return charts.keyed(drawing, _REAL, _RANDOM._replace(shape="circle"))
