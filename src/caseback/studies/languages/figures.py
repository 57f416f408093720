"""For each language, one clock with two rings; and how often each language lands right, through depth."""

import altair as alt
import numpy as np
import pandas as pd

from caseback.charts import bands, charts, clock
from caseback.charts.curves import Curves, Menu, named_items
from caseback.clocks import units
from caseback.clocks.hands import Hands
from caseback.clocks.steps import PLAIN, label
from caseback.studies.languages.tables import Rings, Tables
from caseback.studies.study import Analysis

_INNER, _INNER_LABELS = 0.45, 0.72  # radii, where the English ring's is 1
_LABEL_ROOM = 36  # degrees between two labels of the inner ring


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """By name: a clock for each language that could be read, and then the curves of them all."""
    drawn: dict[str, alt.TopLevelMixin] = {}
    for code, language in analysis.tables.languages.items():
        if language.rings:
            drawn[f"languages.rings.{code}"] = _rings(language.rings, language.name)
    return drawn | {id: lines.chart() for id, lines in curves(analysis).items()}


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """What a comparison overlays, by the name of its figure. They are of every prompt that was asked."""
    names = [language.name for language in analysis.tables.languages.values()]
    stated, twins, computed = [], [], []
    for code, language in analysis.tables.languages.items():
        if language.rings:
            reading, series = (
                language.rings.reading,
                language.name if names.count(language.name) == 1 else f"{language.name} ({code})",
            )
            stated.append(_landing(reading.english, PLAIN).assign(series=series))
            twins += [_landing(reading.twin, PLAIN)] if reading.twin else []
            computed += [_landing(reading.english, steps).assign(series=series) for steps in reading.singles]
    found, shares = {}, {"domain": [0, 1]}
    if twins:
        twin = pd.concat(twins).groupby("depth", as_index=False).value.mean()
        stated.append(twin.assign(series="untrained twin, mean"))
    if stated:
        frame = pd.concat(stated).drop(columns=["steps", "prompts"])
        found["languages.stated"] = Curves(frame, "depth", "value", "Stated values that land right", shares)
    if computed:
        frame = pd.concat(computed)
        menu = Menu("steps", "Shift", labels={steps: label(steps) for steps in frame.steps.unique()})
        found["languages.computed"] = Curves(
            frame, "depth", "value", "Computed values that land right", shares, [menu]
        )
    return found


def _landing(hands: Hands, steps: str) -> pd.DataFrame:
    shifted = hands.only(hands.rows([steps]))
    by_depth = {depth: units.share(shifted.hits(depth), shifted.table) for depth in hands.face.depths}
    return bands.of_estimates(by_depth).assign(steps=steps, prompts=named_items(shifted.table.text, "prompt"))


def _rings(shown: Rings, language: str) -> alt.HConcatChart:
    angles = shown.angles.reset_index(drop=True)
    english, other = np.array(shown.english)[angles.place], np.array(shown.words)[angles.place]
    frame = angles.drop(columns="place").assign(
        value=english,
        word=other,
        label=angles.groupby(["kind", "depth"]).other.transform(clock.spaced, _LABEL_ROOM),
        outer_label=angles.groupby(["kind", "depth"]).english.transform(clock.spaced, clock.RIM_ROOM),
    )
    face = clock.dial(frame).transform_filter(charts.chosen("depth", "kind"))
    picked = face.transform_filter(charts.chosen("value"))
    tooltip = [
        alt.Tooltip("value:N", title="English"),
        alt.Tooltip("word:N", title=language),
        "depth:Q",
        alt.Tooltip("difference:Q", title="apart (°)"),
        "radius:Q",
    ]
    drawing = alt.layer(
        clock.rim(),
        clock.rim(_INNER),
        clock.spokes(picked, "english", 0, 1, color=charts.BLUE, strokeWidth=2),
        clock.spokes(picked, "other", 0, _INNER, color=charts.ORANGE, strokeWidth=4),
        clock.thread(face, "label", _INNER + 0.12, "other", _INNER, color=charts.ORANGE),
        clock.dots(face, "english", 1, color=charts.BLUE).encode(tooltip=tooltip),
        clock.dots(face, "other", _INNER, color=charts.ORANGE).encode(tooltip=tooltip),
        clock.rim_labels(face, "outer_label", "value"),
        clock.labels(face, "label", "word", _INNER_LABELS, fontSize=10),
    )
    drawing = charts.keyed(
        drawing,
        charts.Entry("outer: English", charts.BLUE, "circle"),
        charts.Entry(f"inner: {language}", charts.ORANGE, "circle"),
    )
    texts = face.transform_calculate(
        **{
            f"{field}_text": f"format(datum.{field}, '.1f') + '°'"
            for field in ("english", "other", "difference")
        },
        radius_text="format(datum.radius, '.2f')",
    )
    columns = {
        "english_text": "Outer",
        "other_text": "Inner",
        "difference_text": "Apart",
        "radius_text": "Radius",
    }
    values = shown.english
    pairs = [f"{value} · {word}" for value, word in zip(values, shown.words, strict=True)]
    return alt.hconcat(
        drawing, clock.text_table(texts, "value", columns, len(values)), center=True
    ).add_params(
        charts.slider("depth", angles.depth.min(), angles.depth.max(), shown.depth, "Depth"),
        charts.picker("value", values, "Value", values[1], pairs),
        charts.picker("kind", angles.kind.unique(), "Prompts"),
    )
