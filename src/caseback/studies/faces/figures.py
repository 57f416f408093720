"""A clock for each cycle, with its table of angles, and the circle's share through depth."""

import altair as alt
import pandas as pd

from caseback.charts import charts, clock
from caseback.charts.curves import Curves
from caseback.studies.faces.tables import Tables
from caseback.studies.study import Analysis

_COLUMNS = {"ideal": "Ideal", "fitted": "Fitted", "held_out": "Held out"}
_KEY = [
    charts.Entry("fitted angle", charts.BLUE, "circle"),
    charts.Entry("held-out angle", charts.ORANGE, "diamond"),
    charts.Entry("the chosen value", charts.BLUE),
    charts.Entry("its ideal place", charts.GREY, dashed=True),
]


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """By name, for each cycle that could be measured."""
    drawn: dict[str, alt.TopLevelMixin] = {}
    for name, face in analysis.tables.faces.items():
        if face is not None:
            drawn[f"faces.{name}"] = _clock(face.angles, face.depth)
            drawn[f"faces.{name}.share"] = (
                charts.guide(x=face.depth, label="judged") + _shares(face.shares).chart()
            )
    return drawn


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """What a comparison overlays, by the name of its figure."""
    return {
        f"faces.{name}.share": _shares(face.shares) for name, face in analysis.tables.faces.items() if face
    }


def _shares(shares: pd.DataFrame) -> Curves:
    return Curves(shares, "depth", "share", "Share of variance on the circle", {"domain": [0, 1]})


def _clock(angles: pd.DataFrame, depth: int) -> alt.HConcatChart:
    values = angles.value.unique()
    labels = angles.groupby(["network", "depth"]).fitted.transform(clock.spaced, clock.RIM_ROOM)
    shown = angles[["network", "depth", "value", *_COLUMNS]].assign(label=labels).round(1)
    face = clock.dial(shown).transform_filter(charts.chosen("network", "depth"))
    picked = face.transform_filter(charts.chosen("value"))
    tooltip = [
        "value:N",
        "depth:Q",
        *(alt.Tooltip(f"{field}:Q", title=f"{title} (°)") for field, title in _COLUMNS.items()),
    ]
    drawing = alt.layer(
        clock.rim(),
        clock.spokes(face, "ideal", 0.93, 1, color=charts.INK, strokeWidth=2.5),
        clock.spokes(picked, "ideal", 0, 0.9, color=charts.GREY, strokeDash=[4, 4], strokeWidth=1.5),
        clock.spokes(picked, "fitted", 0, 0.9, color=charts.BLUE, strokeWidth=3),
        clock.dots(face, "fitted", 1, color=charts.BLUE).encode(tooltip=tooltip),
        clock.dots(face, "held_out", 0.8, color=charts.ORANGE, shape="diamond").encode(tooltip=tooltip),
        clock.dots(picked, "held_out", 0.8, color=charts.ORANGE, filled=False, size=220),
        clock.rim_labels(face, "label", "value"),
    )
    texts = face.transform_calculate(
        **{f"{field}_text": f"format(datum.{field}, '.1f') + '°'" for field in _COLUMNS}
    )
    table = clock.text_table(
        texts, "value", {f"{field}_text": title for field, title in _COLUMNS.items()}, len(values)
    )
    return alt.hconcat(charts.keyed(drawing, *_KEY), table, center=True).add_params(
        charts.slider("depth", angles.depth.min(), angles.depth.max(), depth, "Depth"),
        charts.picker("value", values, "Value", values[1]),
        charts.picker("network", angles.network.unique(), "Weights"),
    )
