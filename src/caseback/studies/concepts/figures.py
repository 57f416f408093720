"""The map of the families, and accuracy through depth."""

from typing import Any

import altair as alt
import pandas as pd

from caseback.charts import charts, layouts
from caseback.charts.curves import Curves
from caseback.studies.concepts.tables import FamilyMap, Tables
from caseback.studies.study import Analysis

_HEIGHT = 480


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    if analysis.tables.map is None:
        return {}
    frame = analysis.tables.accuracy
    named = frame.assign(series=frame.words + ", " + frame.side).drop(columns=["words", "side"])
    title = "Share put in their own family"
    return {"concepts.accuracy": Curves(named, "depth", "accuracy", title, {"domain": [0, 1]})}


def figures(analysis: Analysis[Tables]) -> dict[str, Any]:
    """The study's charts, by name."""
    tables = analysis.tables
    if tables.map is None:
        return {}
    guides = charts.guide(x=tables.depth) + charts.guide(y=1 / len(tables.families))
    return {
        "concepts.map": _map(tables.map, tables.depth),
        "concepts.accuracy": guides + curves(analysis)["concepts.accuracy"].chart(),
    }


def _map(own: FamilyMap, depth: int) -> Any:
    """There are too many families for colours to tell apart, so one is picked out at a time."""
    words = own.words[["family", "word"]].assign(family=own.words.family.str.replace("_", " "))
    frame = layouts.through_depth(own.planes, words, stretch=True)
    middles = frame.groupby(["depth", "family"], as_index=False)[["x", "y"]].mean().round(2)
    both = pd.concat(
        [middles.assign(label=middles.family), frame.assign(label=frame.word, group=frame.family)]
    )
    both = layouts.labelled(both, frame, _HEIGHT).drop(columns="group")
    points, families = (
        layouts.plane(part, charts.WIDTH, _HEIGHT) for part in (both[len(middles) :], both[: len(middles)])
    )
    picked = points.transform_filter(charts.chosen("family"))
    tooltip = ["word:N", "family:N"]
    centres = points.transform_joinaggregate(cx="mean(x)", cy="mean(y)", groupby=["family"])
    return alt.layer(
        centres.mark_rule(color=charts.GREY, opacity=0.3).encode(x2="cx:Q", y2="cy:Q"),
        points.mark_circle(size=24, color=charts.GREY, opacity=0.55).encode(tooltip=tooltip),
        families.mark_square(size=16, color=charts.INK, opacity=1).encode(tooltip=["family:N"]),
        picked.mark_circle(size=60, color=charts.ORANGE, opacity=1).encode(tooltip=tooltip),
        layouts.names(families.transform_filter(f"!({charts.chosen('family')})")),
        layouts.names(picked, color=charts.ORANGE),
    ).add_params(
        layouts.depth_slider(own.planes, depth), charts.picker("family", words.family.unique(), "Family")
    )
