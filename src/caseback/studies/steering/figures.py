"""Dose curves with their null band, the slope by block and by prompt, and the cost on ordinary text."""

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
    return {
        f"{contrast.id}.blocks": _slope_by_block(contrast) for contrast in analysis.tables.contrasts.values()
    }


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    drawn = {}
    for contrast in analysis.tables.contrasts.values():
        drawn[contrast.id] = _doses(contrast)
        drawn[f"{contrast.id}.blocks"] = _blocks(contrast)
        drawn[f"{contrast.id}.slopes"] = _slopes(contrast)
        drawn[f"{contrast.id}.cost"] = _cost(contrast)
    return drawn


def _slope_by_block(contrast: ContrastTables) -> Curves:
    return Curves(contrast.blocks.assign(series="direction"), "block", "slope", _SLOPE)


def _doses(contrast: ContrastTables) -> alt.TopLevelMixin:
    means = contrast.curves[contrast.curves.block.isin(contrast.band.block)]
    y = {"title": "Log-odds of positive over negative", "scale": alt.Scale(zero=False)}
    areas = [
        charts.chart(frame)
        .mark_area(color=entry.colour, opacity=opacity)
        .encode(_DOSE, alt.Y("low:Q", **y), y2="high:Q")
        for frame, entry, opacity in (
            (contrast.shuffled, _SHUFFLED, 0.2),
            (contrast.band, _RANDOM, 0.5),
            (means, _REAL, 0.2),
        )
    ]
    line = charts.chart(means).mark_line(color=charts.BLUE, point={"color": charts.BLUE}, strokeWidth=2)
    tooltip = ["block:Q", "dose:Q", alt.Tooltip("log_odds:Q", title="log-odds")]
    line = line.encode(_DOSE, alt.Y("log_odds:Q", **y), tooltip=tooltip)
    drawing = alt.layer(*(part.transform_filter(charts.chosen("block")) for part in (*areas, line)))
    shuffled = _SHUFFLED._replace(name=f"{_SHUFFLED.name}, at block {contrast.middle}")
    return charts.keyed(drawing, _REAL, _RANDOM, shuffled).add_params(
        charts.picker("block", contrast.band.block.unique(), "Block", contrast.middle)
    )


def _blocks(contrast: ContrastTables) -> alt.TopLevelMixin:
    draws = contrast.controls["shuffled"]
    shuffled = pd.DataFrame({"block": [contrast.middle], "low": draws.min(), "high": draws.max()})
    encoding = charts.level_axis("block"), alt.Y("low:Q", title=_SLOPE), alt.Y2("high:Q")
    bars = [
        charts.chart(frame).mark_rule(color=entry.colour, strokeWidth=width, opacity=0.7).encode(*encoding)
        for frame, entry, width in ((shuffled, _SHUFFLED, 12), (contrast.band_slopes, _RANDOM, 6))
    ]
    drawing = alt.layer(
        charts.guide(x=contrast.middle, label="judged"), *bars, _slope_by_block(contrast).chart()
    )
    return charts.keyed(drawing, _REAL, _RANDOM, _SHUFFLED)


def _slopes(contrast: ContrastTables) -> alt.TopLevelMixin:
    rows = {"random": _RANDOM.name, "shuffled": _SHUFFLED.name}
    frame = pd.concat(
        [
            contrast.prompts.assign(row="each prompt"),
            *(pd.DataFrame({"slope": contrast.controls[name], "row": row}) for name, row in rows.items()),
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
    mean = charts.guide(120, "the direction's mean", charts.WIDTH - 70, x=contrast.prompts.slope.mean())
    return ticks + mean


def _cost(contrast: ContrastTables) -> alt.TopLevelMixin:
    y = alt.Y("cost:Q", title="Change in loss (nats a token)")
    random = charts.chart(contrast.random_costs[["dose", "cost"]], 200).mark_circle(
        color=charts.GREY, size=35
    )
    real = charts.chart(contrast.costs, 200).mark_line(
        color=charts.BLUE, point={"color": charts.BLUE}, strokeWidth=2
    )
    tooltip = ["dose:Q", alt.Tooltip("cost:Q", title="change in loss")]
    drawing = alt.layer(*(part.encode(_DOSE, y, tooltip=tooltip) for part in (random, real)))
    return charts.keyed(drawing, _REAL, _RANDOM._replace(shape="circle"))
