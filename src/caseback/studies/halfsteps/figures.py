"""For each cycle: a histogram of where half steps land, their turns on a clock, and both through depth."""

import altair as alt
import pandas as pd

from caseback.charts import charts, clock
from caseback.charts.curves import Curves
from caseback.maths.between import MIDDLE
from caseback.studies.halfsteps.tables import EDGES, Tables
from caseback.studies.study import Analysis

_GATE = {True: "neighbours answered and apart", False: "left out by the gate"}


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
        drawn[f"halfsteps.{name}.turns"] = _clock(shown.turns).add_params(slider)
        if len(shown.curves):
            guides = charts.guide(x=shown.depth) + charts.guide(y=0.5)
            drawn[f"halfsteps.{name}.depth"] = guides + _statistics(shown.curves).chart()
    return drawn


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """What a comparison overlays, by the name of its figure."""
    return {
        f"halfsteps.{name}.depth": _statistics(shown.curves)
        for name, shown in analysis.tables.cycles.items()
        if shown is not None and len(shown.curves)
    }


def _statistics(frame: pd.DataFrame) -> Curves:
    return Curves(frame, "depth", "value", "Place, or share")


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
            alt.Y("top:Q", title="Half steps", axis=alt.Axis(tickMinStep=1, format="d")),
            alt.Color("gate:N", title=None, scale=colours),
            x2="high:Q",
            y2="bottom:Q",
            tooltip=["gate:N", "low:Q", "high:Q", "prompts:Q"],
        ),
    )


def _clock(turns: pd.DataFrame) -> alt.HConcatChart:
    names = [f"{shift:+g}".replace("-", "−") for shift in turns["shift"]]
    frame = turns.assign(step=names, whole=turns["shift"] % 1 == 0).drop(columns="shift")
    face = clock.dial(frame).transform_filter(charts.chosen("depth"))
    plain = clock.dial(pd.DataFrame({"turn": [0], "step": ["plain"]}))
    drawing = alt.layer(
        clock.rim(),
        clock.spokes(plain, "turn", 0, 0.6, color=charts.INK, strokeWidth=3),
        clock.labels(plain, "turn", "step"),
        clock.spokes(face, "ideal", 0, 1, color=charts.GREY, strokeDash=[4, 4]),
        clock.labels(face, "ideal", "step"),
        clock.spokes(face.transform_filter("datum.whole"), "turn", 0, 0.9, color=charts.BLUE, strokeWidth=3),
        clock.spokes(
            face.transform_filter("!datum.whole"), "turn", 0, 0.9, color=charts.ORANGE, strokeWidth=3
        ),
    )
    texts = face.transform_calculate(
        turn_text="format(datum.turn, '.1f') + '°'",
        ideal_text="format(datum.ideal, '.1f') + '°'",
        radius_text="format(datum.radius, '.2f')",
    )
    columns = {"turn_text": "Turn", "ideal_text": "Ideal", "radius_text": "Radius"}
    return alt.hconcat(drawing, clock.text_table(texts, "step", columns, len(set(names))), center=True)
