"""Each set in its plane beside its score through depth, and the parts of the number line."""

import altair as alt
import numpy as np
import pandas as pd

from caseback.charts import bands, charts, layouts
from caseback.charts.curves import Curves
from caseback.charts.layouts import SIZE
from caseback.studies.manifolds.analyse import number_line
from caseback.studies.manifolds.tables import NumberLine, SetTables, Tables
from caseback.studies.study import Analysis

_TITLES = {"ring": "Ring score", "component": "Line score", "read-out": "Line score (held-out R²)"}
_ORDER = alt.Color(
    "place:Q", scale=alt.Scale(range=[charts.BLUE, charts.PALETTE[2], charts.PALETTE[4]]), legend=None
)


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    found = {
        ordered.id: _order_scores(ordered)
        for ordered in analysis.tables.sets.values()
        if ordered.scores is not None
    }
    for ordered in analysis.tables.sets.values():
        if ordered.fits is not None:
            found[f"{ordered.id}.fit"] = _bounded(ordered.fits, "R², or rank correlation")
    numbers = analysis.tables.numbers
    if numbers and numbers.line:
        found[f"{numbers.id}.r2"] = _bounded(numbers.scores, "Held-out R²")
        found[f"{numbers.id}.digits"] = _bounded(numbers.line.digits, "Accuracy, or rank correlation")
    return found


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    read = analysis.tables.read
    drawn = {ordered.id: _ordered_set(ordered) for ordered in analysis.tables.sets.values() if ordered.planes}
    lines, numbers = curves(analysis), analysis.tables.numbers
    for ordered in analysis.tables.sets.values():
        if ordered.fits is not None:
            drawn[f"{ordered.id}.fit"] = lines[f"{ordered.id}.fit"].chart()
    if numbers and numbers.line:
        id, ridge = numbers.id, numbers.line.ridge
        band = bands.of_estimates({depth: number_line(read, depth, ridge) for depth in numbers.planes})
        drawn |= {
            id: _numbers(numbers, numbers.line),
            f"{id}.r2": alt.layer(
                charts.guide(x=numbers.depth, label="judged"),
                _band(lines[f"{id}.r2"], band),
                *_with_bars(lines[f"{id}.r2"], numbers),
            ),
            f"{id}.digits": lines[f"{id}.digits"].chart(),
            f"{id}.periods": _periods(numbers, numbers.line),
        }
    return drawn


def _bounded(frame: pd.DataFrame, title: str) -> Curves:
    """A read-out can miss by any amount, so the axis stops below zero."""
    lowest = max(min(frame.value.min(), 0), -0.5)
    return Curves(frame, "depth", "value", title, {"domain": [lowest, 1], "clamp": True})


def _order_scores(ordered: SetTables) -> Curves:
    return _bounded(ordered.scores, _TITLES[ordered.set.score])


def _band(scores: Curves, band: pd.DataFrame) -> alt.Chart:
    ends = band[["low", "high"]].clip(*scores.scale["domain"]).assign(depth=band.depth).dropna()
    area = charts.chart(ends.round(3)).mark_area(color=charts.BLUE, opacity=0.16)
    return area.encode(charts.level_axis(), alt.Y("low:Q", title=scores.title), y2="high:Q")


def _with_bars(scores: Curves, ordered: SetTables) -> list[alt.Chart]:
    """The scores, with what they must exceed dashed, and a circle at each depth where they exceed both."""
    dashed = alt.condition("indexof(datum.series, 'needed') === 0", alt.value([4, 3]), alt.value([1, 0]))
    frame = scores.frame[(scores.frame.series == "model") & scores.frame.depth.isin(ordered.holds)]
    circled = charts.chart(frame).mark_point(color=charts.BLUE, size=90, strokeWidth=1.5)
    return [
        circled.encode(charts.level_axis(), alt.Y("value:Q", title=scores.title)),
        scores.chart().mark_line(point={"size": 10}, strokeWidth=2).encode(strokeDash=dashed),
    ]


def _words(ordered: SetTables) -> pd.DataFrame:
    items = pd.DataFrame({"word": ordered.set.words, "place": range(len(ordered.set.words))})
    return layouts.through_depth(ordered.planes, items, stretch=ordered.set.shape == "line")


def _ordered_set(ordered: SetTables) -> alt.TopLevelMixin:
    words, ring = _words(ordered), ordered.set.shape == "ring"
    points = layouts.plane(layouts.labelled(words.assign(label=words.word), words))
    path = points.mark_line(color=charts.GREY, opacity=0.4, interpolate="linear-closed" if ring else "linear")
    panels = [
        path.encode(order="place:Q")
        + layouts.names(points)
        + points.mark_circle(size=70, opacity=1).encode(_ORDER, tooltip=["word:N", "depth:Q"])
    ]
    if ordered.scores is not None:
        depths = charts.chart(pd.DataFrame({"depth": list(ordered.planes)})).transform_filter(
            charts.chosen("depth")
        )
        cursor = depths.mark_rule(color=charts.GREY, strokeDash=[4, 4]).encode(x="depth:Q")
        scores = _with_bars(_order_scores(ordered), ordered)
        panels.append(alt.layer(*(part.properties(width=SIZE, height=SIZE) for part in (*scores, cursor))))
    drawing = alt.hconcat(*panels).resolve_scale(color="independent")
    return drawing.add_params(layouts.depth_slider(ordered.planes, ordered.depth))


def _numbers(ordered: SetTables, line: NumberLine) -> alt.TopLevelMixin:
    frame = _words(ordered).drop(columns="word").assign(read=np.concatenate(list(line.read.values())).round())
    points, count = layouts.plane(frame), len(ordered.set.words)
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
        layouts.depth_slider(ordered.planes, ordered.depth)
    )


def _periods(ordered: SetTables, line: NumberLine) -> alt.TopLevelMixin:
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
    return spectrum.add_params(layouts.depth_slider(ordered.planes, ordered.depth))
