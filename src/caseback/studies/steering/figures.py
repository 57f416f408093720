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
    return Curves(own.blocks[["block", "slope"]].assign(series="direction"), "block", "slope", _SLOPE)


def _doses(own: ContrastTables) -> Any:
    band = own.band
    means = own.curves[own.curves.block.isin(band.block)]
    # One scale for every block, so that they can be compared.
    ends = [min(means.log_odds.min(), band.low.min()), max(means.log_odds.max(), band.high.max())]
    y = {
        "title": "Log-odds of positive over negative",
        "scale": alt.Scale(domain=[round(e, 3) for e in ends], nice=True),
    }
    area = (
        charts.chart(band)
        .mark_area(color=charts.GREY, opacity=0.35)
        .encode(_DOSE, alt.Y("low:Q", **y), y2="high:Q")
    )
    line = charts.chart(means).mark_line(color=charts.BLUE, point={"color": charts.BLUE}, strokeWidth=2)
    line = line.encode(_DOSE, alt.Y("log_odds:Q", **y), tooltip=["dose:Q", "log_odds:Q"])
    blocks = band.block.unique()
    return alt.layer(*(part.transform_filter(charts.chosen("block")) for part in (area, line))).add_params(
        charts.picker("block", blocks, "Block", own.middle)
    )


def _blocks(own: ContrastTables) -> Any:
    x, y = charts.level_axis("block"), alt.Y("low:Q", title=_SLOPE)
    interval = charts.chart(own.blocks).mark_area(color=charts.BLUE, opacity=0.2).encode(x, y, y2="high:Q")
    random = (
        charts.chart(own.band_slopes).mark_rule(color=charts.GREY, strokeWidth=7).encode(x, y, y2="high:Q")
    )
    return charts.guide(x=own.middle) + interval + random + _slope_by_block(own).chart()


def _slopes(own: ContrastTables) -> Any:
    rows = {"random": "random directions", "shuffled": "shuffled labels"}
    frame = pd.concat(
        [
            own.prompts.assign(row="each prompt"),
            *(pd.DataFrame({"slope": own.controls[name], "row": row}) for name, row in rows.items()),
        ]
    )
    ticks = charts.chart(frame, 120, charts.WIDTH - 70).mark_tick(thickness=2, opacity=0.7)
    ticks = ticks.encode(
        alt.X("slope:Q", title=_SLOPE),
        alt.Y("row:N", title=None, sort=None),
        color=alt.when("isValid(datum.prompt)")
        .then(alt.value(charts.BLUE))
        .otherwise(alt.value(charts.GREY)),
        tooltip=["prompt:N", "slope:Q"],
    )
    mean = charts.guide(120, x=own.prompts.slope.mean()).properties(width=charts.WIDTH - 70)
    return ticks + mean


def _cost(own: ContrastTables) -> Any:
    y = alt.Y("cost:Q", title="Rise in loss (nats a token)")
    random = charts.chart(own.random_costs[["dose", "cost"]], 200).mark_circle(color=charts.GREY, size=35)
    real = charts.chart(own.costs, 200).mark_line(
        color=charts.BLUE, point={"color": charts.BLUE}, strokeWidth=2
    )
    return alt.layer(*(part.encode(_DOSE, y, tooltip=["dose:Q", "cost:Q"]) for part in (random, real)))
