"""Each set in its plane beside its score through depth, and the parts of the number line."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback.charts import charts, layouts
from caseback.charts.curves import Curves
from caseback.charts.layouts import SIZE
from caseback.studies.manifolds import uncertainty
from caseback.studies.manifolds.tables import NumberLine, SetTables, Tables
from caseback.studies.study import Analysis

_ORDER = alt.Color(
    "place:Q", scale=alt.Scale(range=[charts.BLUE, charts.PALETTE[2], charts.PALETTE[4]]), legend=None
)


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    found = {own.id: _order_scores(own) for own in analysis.tables.sets.values() if own.scores is not None}
    for own in analysis.tables.sets.values():
        if own.fits is not None:
            found[f"{own.id}.fit"] = _bounded(own.fits, "Held-out R²")
    numbers = analysis.tables.numbers
    if numbers and numbers.line:
        found[f"{numbers.id}.r2"] = _bounded(numbers.scores, "Held-out R²")
        found[f"{numbers.id}.digits"] = _bounded(numbers.line.digits, "Accuracy, or rank correlation")
    return found


def figures(analysis: Analysis[Tables]) -> dict[str, Any]:
    """The study's charts, by name."""
    read = analysis.tables.read
    drawn = {
        own.id: _ordered_set(name, own, read) for name, own in analysis.tables.sets.items() if own.planes
    }
    lines, numbers = curves(analysis), analysis.tables.numbers
    for own in analysis.tables.sets.values():
        if own.fits is not None:
            drawn[f"{own.id}.fit"] = lines[f"{own.id}.fit"].chart()
    if numbers and numbers.line:
        id, band = numbers.id, uncertainty.of_numbers(numbers, read, numbers.line.ridge)
        drawn |= {
            id: _numbers(numbers, numbers.line),
            f"{id}.r2": alt.layer(
                charts.guide(x=numbers.depth, label="judged"), *_with_bars(lines[f"{id}.r2"], numbers, band)
            ),
            f"{id}.digits": lines[f"{id}.digits"].chart(),
            f"{id}.periods": _periods(numbers, numbers.line),
        }
    return drawn


def _bounded(frame: pd.DataFrame, title: str) -> Curves:
    """A read-out can miss by any amount, so the axis stops below zero."""
    lowest = max(min(frame.value.min(), 0), -0.5)
    return Curves(frame, "depth", "value", title, {"domain": [lowest, 1], "clamp": True})


def _order_scores(own: SetTables) -> Curves:
    return _bounded(own.scores, "Ring score" if own.set.shape == "ring" else "Line score")


def _with_bars(scores: Curves, own: SetTables, band: pd.DataFrame) -> list[alt.Chart]:
    """The scores, with what they must exceed dashed, and a circle at each depth where they exceed both."""
    dashed = alt.condition("indexof(datum.series, 'needed') === 0", alt.value([4, 3]), alt.value([1, 0]))
    frame = scores.frame[(scores.frame.series == "model") & scores.frame.depth.isin(own.holds)]
    circled = charts.chart(frame).mark_point(color=charts.BLUE, size=90, strokeWidth=1.5)
    ends = band[["low", "high"]].clip(*scores.scale["domain"]).assign(depth=band.depth).dropna()
    area = charts.chart(ends.round(3)).mark_area(color=charts.BLUE, opacity=0.16)
    return [
        area.encode(charts.level_axis(), alt.Y("low:Q", title=scores.title), y2="high:Q"),
        circled.encode(charts.level_axis(), alt.Y("value:Q", title=scores.title)),
        scores.chart().mark_line(point={"size": 10}, strokeWidth=2).encode(strokeDash=dashed),
    ]


def _words(own: SetTables) -> pd.DataFrame:
    items = pd.DataFrame({"word": own.set.words, "place": range(len(own.set.words))})
    return layouts.through_depth(own.planes, items, stretch=own.set.shape == "line")


def _ordered_set(name: str, own: SetTables, captured: xr.Dataset) -> Any:
    words, ring = _words(own), own.set.shape == "ring"
    points = layouts.plane(layouts.labelled(words.assign(label=words.word), words))
    path = points.mark_line(color=charts.GREY, opacity=0.4, interpolate="linear-closed" if ring else "linear")
    panels = [
        path.encode(order="place:Q")
        + layouts.names(points)
        + points.mark_circle(size=70, opacity=1).encode(_ORDER, tooltip=["word:N", "depth:Q"])
    ]
    if own.scores is not None:
        depths = charts.chart(pd.DataFrame({"depth": list(own.planes)})).transform_filter(
            charts.chosen("depth")
        )
        cursor = depths.mark_rule(color=charts.GREY, strokeDash=[4, 4]).encode(x="depth:Q")
        scores = _with_bars(_order_scores(own), own, uncertainty.of_order(name, own, captured))
        panels.append(alt.layer(*(part.properties(width=SIZE, height=SIZE) for part in (*scores, cursor))))
    drawing = alt.hconcat(*panels).resolve_scale(color="independent")
    return drawing.add_params(layouts.depth_slider(own.planes, own.depth))


def _numbers(own: SetTables, line: NumberLine) -> Any:
    frame = _words(own).drop(columns="word").assign(read=np.concatenate(list(line.read.values())).round())
    points, count = layouts.plane(frame), len(own.set.words)
    scale = alt.Scale(domain=[-10, count + 10], nice=False, clamp=True)
    read = points.mark_circle(size=30, opacity=1).encode(
        alt.X("place:Q", title="Number", scale=scale),
        alt.Y("read:Q", title="Value read, with its decade held out", scale=scale),
        _ORDER,
        tooltip=[alt.Tooltip("place:Q", title="Number"), alt.Tooltip("read:Q", title="Read as")],
    )
    ideal = points.mark_line(color=charts.GREY, strokeDash=[4, 4]).encode(
        alt.X("place:Q", scale=scale), alt.Y("place:Q", scale=scale)
    )
    dots = points.mark_circle(size=30, opacity=1).encode(
        _ORDER, tooltip=alt.Tooltip("place:Q", title="Number")
    )
    # The doubles name one number of each decade and of each last digit, which are what the points clump by.
    doubles = frame[frame.place % 11 == 0]
    labels = layouts.plane(layouts.labelled(doubles.assign(label=doubles.place.astype(str)), frame))
    return alt.hconcat(layouts.names(labels, fontWeight=600) + dots, read + ideal).add_params(
        layouts.depth_slider(own.planes, own.depth)
    )


def _periods(own: SetTables, line: NumberLine) -> Any:
    names = {"before": "as found", "after": "without the means by last digit"}
    spectrum = (
        charts.chart(line.periods.round(3).rename(columns=names))
        .transform_filter(charts.chosen("depth"))
        .transform_fold(list(names.values()), ["series", "share"])
        .mark_line(point={"size": 18})
        .encode(
            alt.X(
                "period:Q",
                title="Period (numbers)",
                scale=alt.Scale(type="log", nice=False),
                axis=alt.Axis(values=[2, 2.5, 5, 10, 20, 50, 100], format="~g"),
            ),
            alt.Y("share:Q", title="Share of the variance about the line", axis=alt.Axis(format="%")),
            alt.Color("series:N", title=None, scale=alt.Scale(domain=list(names.values()))),
            tooltip=["series:N", "period:Q", alt.Tooltip("share:Q", format=".1%")],
        )
    )
    return spectrum.add_params(layouts.depth_slider(own.planes, own.depth))
