"""For each cycle: where half steps and quarter steps land, their turns on a clock, and through depth."""

import altair as alt
import pandas as pd

from caseback.charts import bands, charts, clock
from caseback.charts.curves import Curves, named_items
from caseback.maths.between import MIDDLE
from caseback.studies.halfsteps.tables import EDGES, HalfSteps, Tables
from caseback.studies.study import Analysis

_GATE = {True: "neighbours answered and apart", False: "left out by the gate"}
_LABEL_ROOM = 16  # degrees between two labels
_KEY = [
    charts.Entry("start", charts.INK),
    charts.Entry("ideal turns", charts.GREY, dashed=True),
    charts.Entry("a whole step", charts.BLUE),
    charts.Entry("a half step", charts.ORANGE),
]


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """By name, for each cycle that could be read on its face."""
    drawn: dict[str, alt.TopLevelMixin] = {}
    for name, shown in analysis.tables.cycles.items():
        if shown is None:
            continue
        slider = charts.slider(
            "depth", shown.turns.depth.min(), shown.turns.depth.max(), shown.depth, "Depth"
        )
        if len(shown.histogram):
            drawn[f"halfsteps.{name}"] = _histogram(shown.histogram).add_params(slider)
        if len(shown.grades):
            drawn[f"halfsteps.{name}.quarters"] = _grades(shown.grades)
        drawn[f"halfsteps.{name}.turns"] = _clock(shown.turns).add_params(slider)
        if len(shown.curves):
            guides = charts.guide(x=shown.depth, label="judged") + charts.guide(y=0.5)
            drawn[f"halfsteps.{name}.depth"] = guides + _statistics(shown).chart()
    return drawn


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """What a comparison overlays, by the name of its figure."""
    return {
        f"halfsteps.{name}.depth": _statistics(shown)
        for name, shown in analysis.tables.cycles.items()
        if shown is not None and len(shown.curves)
    }


def _statistics(shown: HalfSteps) -> Curves:
    frame = pd.concat(
        bands.of_estimates(by_depth).assign(series=name) for name, by_depth in shown.curves.items()
    )
    prompts = named_items(shown.texts, "half step")
    return Curves(frame.assign(prompts=prompts), "depth", "value", "Place, or share")


def _histogram(counts: pd.DataFrame) -> alt.LayerChart:
    ordered = counts.sort_values("counted", ascending=False)
    tops = ordered.groupby(["depth", "low"]).prompts.cumsum()
    bars = ordered.assign(top=tops, bottom=tops - ordered.prompts, gate=ordered.counted.map(_GATE))
    across = alt.X(
        "low:Q",
        title="Place, from the lower neighbour (0) to the upper (1)",
        scale=alt.Scale(domain=[EDGES[0], EDGES[-1]], nice=False),
        axis=alt.Axis(values=EDGES[::2].tolist(), format=".2~f", grid=False),
    )
    band = charts.chart(pd.DataFrame([MIDDLE], columns=["low", "high"]))
    colours = alt.Scale(domain=list(_GATE.values()), range=[charts.BLUE, charts.GREY])
    return alt.layer(
        band.mark_rect(color=charts.GREY, opacity=0.15).encode(across, x2="high:Q"),
        charts.chart(bars.drop(columns="counted"))
        .transform_filter(charts.chosen("depth"))
        .mark_rect(xOffset=1, x2Offset=-1)
        .encode(
            across,
            alt.Y(
                "top:Q",
                title="Half steps",
                axis=alt.Axis(tickMinStep=1, labelExpr="datum.value % 1 ? '' : datum.value"),
            ),
            alt.Color("gate:N", title=None, scale=colours),
            x2="high:Q",
            y2="bottom:Q",
            tooltip=[
                "gate:N",
                alt.Tooltip("low:Q", title="from"),
                alt.Tooltip("high:Q", title="to"),
                "prompts:Q",
            ],
        ),
    )


def _grades(grades: pd.DataFrame) -> alt.LayerChart:
    across = alt.X(
        "asked:Q",
        title="The part of a step that is asked",
        scale=alt.Scale(domain=[0, 1]),
        axis=alt.Axis(values=[0, 0.25, 0.5, 0.75, 1], format=".2~f"),
    )
    up = alt.Y("place:Q", title="Median place")
    exact = charts.chart(pd.DataFrame({"asked": [0, 1], "place": [0, 1]}))
    return alt.layer(
        exact.mark_line(color=charts.GREY, strokeDash=[4, 4]).encode(across, up),
        charts.chart(grades)
        .mark_line(color=charts.BLUE, opacity=0.6, point=alt.OverlayMarkDef(color=charts.BLUE))
        .encode(
            across,
            up,
            detail="number:N",
            tooltip=["wording:N", "asked:Q", alt.Tooltip("place:Q", format=".2f")],
        ),
    )


def _clock(turns: pd.DataFrame) -> alt.HConcatChart:
    """Each hand's name stands on the rim at its own angle, or as near as its neighbours allow."""
    names = [f"{shift:+g}".replace("-", "−") for shift in turns["shift"]]
    frame = turns.assign(step=names, whole=turns["shift"] % 1 == 0).drop(columns="shift")
    frame["label"] = frame.groupby("depth").turn.transform(clock.spaced, _LABEL_ROOM)
    face = clock.dial(frame).transform_filter(charts.chosen("depth"))
    tooltip = ["step:N", "depth:Q", alt.Tooltip("turn:Q", title="turn (°)"), "radius:Q"]
    layers = [
        clock.rim(),
        clock.spokes(
            clock.dial(pd.DataFrame({"turn": [0]})), "turn", 0, 0.6, color=charts.INK, strokeWidth=3
        ),
        clock.spokes(face, "ideal", 0, 1, color=charts.GREY, strokeDash=[4, 4]),
    ]
    for kept, colour in (("datum.whole", charts.BLUE), ("!datum.whole", charts.ORANGE)):
        hands = face.transform_filter(kept)
        layers += [
            clock.spokes(hands, "turn", 0, 1, color=colour, strokeWidth=3).encode(tooltip=tooltip),
            clock.thread(hands, "label", 1.14, "turn", 1, color=colour),
            clock.labels(hands, "label", "step", 1.28, color=colour, fontWeight=600),
        ]
    drawing = charts.keyed(alt.layer(*layers), *_KEY)
    texts = face.transform_calculate(
        turn_text="format(datum.turn, '.1f') + '°'",
        ideal_text="format(datum.ideal, '.1f') + '°'",
        radius_text="format(datum.radius, '.2f')",
    )
    columns = {"turn_text": "Turn", "ideal_text": "Ideal", "radius_text": "Radius"}
    return alt.hconcat(drawing, clock.text_table(texts, "step", columns, len(set(names))), center=True)
