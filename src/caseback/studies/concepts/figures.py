"""The map of the families, and accuracy through depth."""

import altair as alt
import pandas as pd

from caseback.charts import bands, charts, layouts
from caseback.charts.curves import Curves
from caseback.studies.concepts.tables import FamilyMap, Tables
from caseback.studies.study import Analysis

_HEIGHT = 480
_KINDS = {False: "a left-out word", True: "an unseen word"}


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    if analysis.tables.map is None:
        return {}
    frame = pd.concat(
        bands.of_estimates(by_depth).assign(series=series)
        for series, by_depth in analysis.tables.accuracy.items()
    )
    title = "Share put in their own family"
    return {"concepts.accuracy": Curves(frame, "depth", "value", title, {"domain": [0, 1]})}


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    tables = analysis.tables
    if tables.map is None:
        return {}
    guides = charts.guide(x=tables.depth, label="judged") + charts.guide(
        y=1 / len(tables.families), label="chance"
    )
    return {
        "concepts.map": _map(tables.map, tables.depth),
        "concepts.accuracy": guides + curves(analysis)["concepts.accuracy"].chart(),
    }


def _map(drawn: FamilyMap, depth: int) -> alt.TopLevelMixin:
    """There are too many families for colours to tell apart, so one is picked out at a time."""
    kinds = drawn.words.unseen.map(_KINDS)
    words = drawn.words[["word"]].assign(family=drawn.words.family.str.replace("_", " "), kind=kinds)
    frame = layouts.through_depth(drawn.planes, words, stretch=True)
    seen = frame[frame.kind == _KINDS[False]]
    middles = seen.groupby(["depth", "family"], as_index=False)[["x", "y"]].mean().round(2)
    both = pd.concat(
        [middles.assign(label=middles.family), frame.assign(label=frame.word, group=frame.family)]
    )
    both = layouts.labelled(both, frame, _HEIGHT).drop(columns="group")
    points, families = (
        layouts.plane(part, charts.WIDTH, _HEIGHT) for part in (both[len(middles) :], both[: len(middles)])
    )
    picked, is_seen = points.transform_filter(charts.chosen("family")), f"datum.kind === '{_KINDS[False]}'"
    shown = {
        "tooltip": ["word:N", "family:N", "kind:N"],
        "shape": alt.condition(is_seen, alt.value("circle"), alt.value("triangle-up")),
    }
    centres = points.transform_filter(is_seen).transform_joinaggregate(
        cx="mean(x)", cy="mean(y)", groupby=["family"]
    )
    drawing = alt.layer(
        centres.mark_rule(color=charts.GREY, opacity=0.3).encode(x2="cx:Q", y2="cy:Q"),
        layouts.names(families.transform_filter(f"!({charts.chosen('family')})")),
        layouts.names(picked, color=charts.ORANGE),
        points.mark_point(filled=True, size=26, color=charts.GREY, opacity=0.5).encode(**shown),
        families.mark_square(size=16, color=charts.INK, opacity=1).encode(tooltip=["family:N"]),
        picked.mark_point(filled=True, size=70, color=charts.ORANGE, opacity=1).encode(**shown),
    )
    entries = [
        charts.Entry(_KINDS[False], charts.GREY, "circle"),
        charts.Entry("a family's centre", charts.INK, "square"),
    ]
    if drawn.words.unseen.any():
        entries.append(charts.Entry(_KINDS[True], charts.GREY, "triangle-up"))
    return charts.keyed(
        drawing, *entries, charts.Entry("the chosen family", charts.ORANGE, "circle")
    ).add_params(
        layouts.depth_slider(drawn.planes, depth), charts.picker("family", words.family.unique(), "Family")
    )
