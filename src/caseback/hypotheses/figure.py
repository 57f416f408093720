"""The figure of a claim of your own: a row for the values, and one for each control."""

import altair as alt
import numpy as np
import pandas as pd

from caseback import formats
from caseback.charts import charts
from caseback.charts.charts import Entry
from caseback.hypotheses.analysis import Tables
from caseback.studies.study import Analysis

MOST_DOTS = 1000  # in a row
_ROW = 84  # pixels
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread dots evenly, with no random numbers.


def figures(analysis: Analysis[Tables]) -> dict[str, alt.LayerChart]:
    """The items, their mean and interval, each control's items and draws, and the thresholds."""
    tables = analysis.tables
    evidence, estimate = tables.evidence, tables.estimate
    rows = {"The values": evidence.values[None]}
    rows |= {f"Control: {name}": draws for name, draws in evidence.controls.items()}
    height = _ROW * len(rows)
    x = alt.X(
        "value:Q",
        title=tables.claim.statistic.removeprefix("mean "),
        scale=alt.Scale(zero=False, padding=12, nice=False),
        axis=alt.Axis(tickCount=7),
    )
    y = alt.Y("at:Q", axis=None, scale=alt.Scale(domain=[len(rows), 0], nice=False))

    def layer(frame: pd.DataFrame) -> alt.Chart:
        return charts.chart(frame, height).encode(x, y)

    dots = pd.concat(_dots(row, name, rows[name].mean(0), evidence.labels) for row, name in enumerate(rows))
    colour = alt.condition("datum.at < 1", alt.value(charts.BLUE), alt.value(charts.GREY))
    titles = pd.DataFrame({"at": np.arange(len(rows)) + 0.14, "row": list(rows)})
    low, high = estimate.interval or (None, None)
    shown = formats.interval(estimate.interval)
    mean = layer(
        pd.DataFrame({"value": [estimate.value], "low": low, "high": high, "interval": shown, "at": 0.84})
    )
    told = [alt.Tooltip("value:Q", title="mean"), alt.Tooltip("interval:N", title="95% interval")]
    layers = [
        *(charts.guide(height, "threshold", x=at) for at in tables.claim.criteria["mean"].thresholds),
        charts.chart(titles, height)
        .mark_text(align="left", x=2, fontWeight=600, limit=alt.expr("width - 4"))
        .encode(y, text="row:N", tooltip="row:N"),
        layer(dots)
        .mark_circle(size=42, opacity=0.6)
        .encode(color=colour, tooltip=["item:N", "value:Q", "row:N"]),
        mean.mark_rule(color=charts.INK, strokeWidth=2).encode(
            x=alt.X("low:Q", title=x["title"]), x2="high:Q"
        ),
        mean.mark_point(shape="diamond", filled=True, size=130, color=charts.INK, opacity=1).encode(
            tooltip=told
        ),
    ]
    key = [
        Entry("an item", charts.BLUE, "circle"),
        Entry("the mean, with its 95% interval", charts.INK, "diamond"),
    ]
    if evidence.controls:
        means = pd.concat(
            pd.DataFrame({"value": draws.mean(1), "at": row + 0.84}).head(MOST_DOTS).reset_index(names="draw")
            for row, draws in enumerate(evidence.controls.values(), 1)
        )
        marks = layer(means).mark_point(shape="triangle-up", filled=True, size=60, color=charts.ORANGE)
        layers.append(marks.encode(tooltip=["draw:Q", alt.Tooltip("value:Q", title="mean")]))
        key += [Entry("an item under a control", charts.GREY, "circle")]
        key += [Entry("the mean of one draw", charts.ORANGE, "triangle-up")]
    return {tables.name: charts.keyed(alt.layer(*layers), *key, orient="bottom")}


def _dots(row: int, name: str, values: np.ndarray, labels: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame({"item": [label[:200] for label in labels], "value": values, "row": name})
    ranks = np.linspace(0, len(frame) - 1, min(len(frame), MOST_DOTS)).round().astype(int)
    shown = frame.sort_values("value", kind="stable").iloc[ranks]
    return shown.assign(at=row + 0.3 + 0.36 * (np.arange(len(shown)) * _GOLDEN % 1))
