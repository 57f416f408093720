"""For each cycle: bars with control ticks, what the answer did for each k, and the edits through depth."""

from typing import Any

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.studies.study import Analysis
from caseback.studies.use.design import NAMES

_BARS = {
    ("span", "span"): "Swap in the span",
    ("span", "rest"): "Swap all but the circle",
    ("circle", "circle"): "Rotate the circle",
    ("circle", "held"): "Rotate and hold",
    ("midturn", "circle"): "Rotate in mid-turn",
    ("midturn", "held"): "Hold from mid-turn",
}
_TICKS = {
    "matched": ("random, matched in norm", charts.INK),
    "shuffled": ("shuffled labels", charts.ORANGE),
    "random": ("random, unmatched", charts.GREY),
}
_FOLLOWS = "Share of answers that follow"


def figures(analysis: Analysis) -> dict[str, Any]:
    drawn = {}
    for name, edited in analysis.tables["edits"].items():
        drawn[f"use.{name}"] = _bars(edited["edits"])
        drawn[f"use.{name}.steps"] = _by_k(edited["by_k"])
        if len(edited["curves"]):
            drawn[f"use.{name}.depths"] = _curves(edited)
    return drawn


def _bars(edits: list[dict[str, Any]]) -> Any:
    bars, ticks = [], []
    for row in edits:
        edit, _, control = row["edit"].partition(" ")
        place = {"bar": _BARS[row["test"], edit], "followed": row["followed"], "trials": row["trials"]}
        if control:
            ticks.append(place | {"control": _TICKS[control][0]})
        else:
            bars.append(place | dict(zip(("low", "high"), row["interval"], strict=True)))
    height, present = 38 * len(bars), {bar["bar"] for bar in bars}
    down = alt.Y(
        "bar:N",
        title=None,
        scale=alt.Scale(domain=[bar for bar in _BARS.values() if bar in present], paddingInner=0.35),
        axis=alt.Axis(ticks=False, domain=False, labelPadding=8),
    )
    along = alt.X("followed:Q", title=_FOLLOWS, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%"))
    names, colours = zip(*_TICKS.values(), strict=True)
    real = charts.chart(pd.DataFrame(bars), height, charts.WIDTH - 110).encode(down)
    controls = charts.chart(pd.DataFrame(ticks), height, charts.WIDTH - 110)
    return alt.layer(
        real.mark_bar(color=charts.BLUE, opacity=0.55).encode(
            along, tooltip=["bar:N", "followed:Q", "trials:Q"]
        ),
        real.mark_rule(color=charts.INK, strokeWidth=1).encode(alt.X("low:Q", title=_FOLLOWS), x2="high:Q"),
        controls.mark_tick(thickness=3, size=10, opacity=1).encode(
            along,
            down,
            alt.Color("control:N", title=None, scale=alt.Scale(domain=names, range=colours)),
            # Side by side, since controls often tie at zero.
            alt.YOffset("control:N", scale=alt.Scale(domain=names)),
            tooltip=["bar:N", "control:N", "followed:Q", "trials:Q"],
        ),
    )


def _by_k(counts: pd.DataFrame) -> Any:
    real = counts[[pair in _BARS for pair in zip(counts.test, counts.edit, strict=True)]]
    shown = real.assign(bar=[_BARS[pair] for pair in zip(real.test, real.edit, strict=True)])
    outcomes = ["followed", "unchanged", "other"]
    colours = alt.Scale(domain=outcomes, range=[charts.BLUE, charts.GREY, charts.ORANGE])
    return (
        charts.chart(shown[["bar", "k", "outcome", "trials"]], 180)
        .transform_filter(charts.chosen("bar"))
        .transform_calculate(place=f"indexof({outcomes}, datum.outcome)")
        .mark_bar()
        .encode(
            alt.X("k:O", title="Steps by which the answer is pushed, k", axis=alt.Axis(labelAngle=0)),
            alt.Y("trials:Q", title="Trials", axis=alt.Axis(tickMinStep=1, format="d")),
            alt.Color("outcome:N", title=None, scale=colours),
            order="place:Q",
            tooltip=["k:O", "outcome:N", "trials:Q"],
        )
        .add_params(charts.picker("bar", [bar for bar in _BARS.values() if bar in set(shown.bar)], "Edit"))
    )


def _curves(edited: dict[str, Any]) -> Any:
    curves = edited["curves"].assign(series=edited["curves"].edit.map(NAMES)).drop(columns="edit")
    drawing = charts.guide(x=edited["depth"]) + charts.curves(
        curves, "depth", "followed", _FOLLOWS, domain=[0, 1]
    )
    return drawing if edited["midturn"] is None else charts.guide(x=edited["midturn"]) + drawing
