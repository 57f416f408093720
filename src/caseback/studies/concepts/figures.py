"""The map of the families, and accuracy through depth."""

from typing import Any

import altair as alt

from caseback.report import charts, layouts
from caseback.studies.study import Analysis


def figures(analysis: Analysis) -> dict[str, Any]:
    tables = analysis.tables
    if tables["map"] is None:
        return {}
    frame = tables["accuracy"]
    named = frame.assign(series=frame.words + ", " + frame.side).drop(columns=["words", "side"])
    curves = charts.curves(named, "depth", "accuracy", "Share put in their own family", domain=[0, 1])
    guides = charts.guide(x=tables["depth"]) + charts.guide(y=1 / len(tables["families"]))
    return {"concepts.map": _map(tables["map"], tables["depth"]), "concepts.accuracy": guides + curves}


def _map(own: dict[str, Any], depth: int) -> Any:
    """There are too many families for colours to tell apart, so one is picked out at a time."""
    words = own["words"][["family", "word"]].assign(family=own["words"].family.str.replace("_", " "))
    points = layouts.plane(layouts.through_depth(own["planes"], words, stretch=True), charts.WIDTH, 440)
    picked = points.transform_filter(charts.chosen("family"))
    tooltip = ["word:N", "family:N"]
    centres = points.transform_joinaggregate(cx="mean(x)", cy="mean(y)", groupby=["family"])
    names = points.transform_aggregate(x="mean(x)", y="mean(y)", groupby=["family"])
    return alt.layer(
        centres.mark_rule(color=charts.GREY, opacity=0.3).encode(x2="cx:Q", y2="cy:Q"),
        points.mark_circle(size=30, color=charts.GREY).encode(tooltip=tooltip),
        names.transform_filter(f"!({charts.chosen('family')})")
        .mark_text(fontSize=11, opacity=0.7)
        .encode(text="family:N"),
        picked.mark_circle(size=60, color=charts.ORANGE, opacity=1).encode(tooltip=tooltip),
        picked.mark_text(fontSize=11, dy=-10, color=charts.ORANGE, fontWeight=600).encode(text="word:N"),
    ).add_params(
        layouts.depth_slider(own["planes"], depth), charts.picker("family", words.family.unique(), "Family")
    )
