"""For each cycle: bars with control ticks, what the answer did for each k, and the edits through depth."""

import altair as alt
import pandas as pd

from caseback.charts import bands, charts
from caseback.charts.curves import Curves, named_items
from caseback.studies.study import Analysis
from caseback.studies.use.kinds import BY_NAME
from caseback.studies.use.tables import CycleEdits, Outcomes, Planes, Tables

_BARS = {  # by test and move
    ("span", "span"): "Swap in the span",
    ("span", "rest"): "Swap all but the circle",
    ("harmonics", "planes"): "Rotate half of the planes",
    ("circle", "circle"): "Rotate the circle",
    ("circle", "held"): "Rotate and hold",
    ("midturn", "circle"): "Rotate in mid-turn",
    ("midturn", "held"): "Hold from mid-turn",
}
_CONTROLS = {
    "matched": "random, matched in norm",
    "shuffled": "shuffled labels",
    "random": "random, unmatched",
}
_FOLLOWS = "Share of answers that follow"
_EDIT = alt.Tooltip("bar:N", title="edit")


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """By name, for each cycle that was edited."""
    drawn: dict[str, alt.TopLevelMixin] = {}
    for name, edited in analysis.tables.cycles.items():
        if edited is None:
            continue
        drawn[f"use.{name}"] = _bars(edited.edits)
        drawn[f"use.{name}.steps"] = _by_k(edited.by_k)
        if edited.planes:
            drawn[f"use.{name}.planes"] = _planes(edited.planes)
        if len(edited.curves):
            drawn[f"use.{name}.depths"] = _depths_chart(edited)
    return drawn


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """What a comparison overlays, by the name of its figure."""
    return {
        f"use.{name}.depths": _depths(edited)
        for name, edited in analysis.tables.cycles.items()
        if edited is not None and len(edited.curves)
    }


def _bars(edits: list[Outcomes]) -> alt.LayerChart:
    bars, ticks = [], []
    for edit in edits:
        place = {
            "bar": _BARS[edit.test, edit.kind.move],
            "followed": edit.followed.value,
            "trials": edit.trials,
        }
        if edit.kind.control is not None:
            ticks.append(place | {"control": _CONTROLS[edit.kind.control]})
        else:
            low, high = edit.followed.interval or (None, None)
            bars.append(place | {"low": low, "high": high})
    height, present = 38 * len(bars), {bar["bar"] for bar in bars}
    down = alt.Y(
        "bar:N",
        title=None,
        scale=alt.Scale(domain=[bar for bar in _BARS.values() if bar in present], paddingInner=0.35),
        axis=alt.Axis(ticks=False, domain=False, labelPadding=8),
    )
    along = alt.X("followed:Q", title=_FOLLOWS, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%"))
    names, colours = list(_CONTROLS.values()), [charts.INK, charts.ORANGE, charts.GREY]
    real = charts.chart(pd.DataFrame(bars), height, charts.WIDTH - 110).encode(down)
    controls = charts.chart(pd.DataFrame(ticks), height, charts.WIDTH - 110)
    return alt.layer(
        real.mark_bar(color=charts.BLUE, opacity=0.55).encode(
            along, tooltip=[_EDIT, "followed:Q", "trials:Q"]
        ),
        real.mark_rule(color=charts.INK, strokeWidth=1).encode(alt.X("low:Q", title=_FOLLOWS), x2="high:Q"),
        controls.mark_tick(thickness=3, size=10, opacity=1).encode(
            along,
            down,
            alt.Color(
                "control:N",
                title="Controls",
                legend=alt.Legend(columns=1),
                scale=alt.Scale(domain=names, range=colours),
            ),
            # Side by side, since controls often tie at zero.
            alt.YOffset("control:N", scale=alt.Scale(domain=names)),
            tooltip=[_EDIT, "control:N", "followed:Q", "trials:Q"],
        ),
    )


def _planes(planes: list[Planes]) -> alt.LayerChart:
    rows = [
        {
            "plane": plane.harmonic,
            "series": series,
            "followed": share.value,
        }
        | dict(zip(("low", "high"), share.interval or (None, None), strict=True))
        for plane in planes
        for series, share in (
            ("this plane alone", plane.alone),
            ("with all those to its left", plane.together),
        )
    ]
    order = [plane.harmonic for plane in planes]
    base = charts.chart(pd.DataFrame(rows), 200).encode(
        alt.X(
            "plane:N", title="Harmonic, best first (1 is the circle)", sort=order, axis=alt.Axis(labelAngle=0)
        ),
        alt.XOffset("series:N"),
    )
    colours = alt.Color("series:N", title=None, scale=alt.Scale(range=[charts.GREY, charts.BLUE]))
    up = alt.Y("followed:Q", title=_FOLLOWS, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%"))
    tooltip = ["plane:N", "series:N", "followed:Q"]
    return alt.layer(
        base.mark_bar(opacity=0.55).encode(up, colours, tooltip=tooltip),
        base.mark_rule(color=charts.INK, strokeWidth=1).encode(alt.Y("low:Q", title=_FOLLOWS), y2="high:Q"),
    )


def _by_k(counts: pd.DataFrame) -> alt.Chart:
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
            alt.X("k:O", title="Steps by which the answer is pushed", axis=alt.Axis(labelAngle=0)),
            alt.Y(
                "trials:Q",
                title="Trials",
                axis=alt.Axis(tickMinStep=1, labelExpr="datum.value % 1 ? '' : datum.value"),
            ),
            alt.Color("outcome:N", title=None, scale=colours),
            order="place:Q",
            tooltip=[alt.Tooltip("k:O", title="steps"), "outcome:N", "trials:Q"],
        )
        .add_params(charts.picker("bar", [bar for bar in _BARS.values() if bar in set(shown.bar)], "Edit"))
    )


def _depths(edited: CycleEdits) -> Curves:
    """Only the real edits have bands, since the controls' would hide them."""
    lines = []
    for name, by_depth in edited.curves.items():
        kind, line = BY_NAME[name], bands.of_estimates(by_depth)
        lines.append((line.drop(columns=["low", "high"]) if kind.control else line).assign(series=kind.title))
    asked = edited.trials.text[edited.trials.test == "curve"].unique()
    frame = pd.concat(lines).assign(prompts=named_items(asked, "answered prompt"))
    return Curves(frame, "depth", "value", _FOLLOWS, {"domain": [0, 1]})


def _depths_chart(edited: CycleEdits) -> alt.LayerChart:
    first, *other = edited.depths
    drawing = charts.guide(x=first, label="judged") + _depths(edited).chart()
    for depth in other:
        drawing = charts.guide(x=depth) + drawing
    if edited.midturn is None or edited.midturn in edited.depths:
        return drawing
    return charts.guide(x=edited.midturn, label="mid-turn", row=1) + drawing
