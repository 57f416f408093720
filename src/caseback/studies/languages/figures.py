"""For each language, one clock with two rings; and how often each language lands right, through depth."""

import altair as alt
import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from caseback.charts import charts, clock
from caseback.charts.curves import Curves
from caseback.studies.languages.tables import Rings, Tables
from caseback.studies.study import Analysis

_INNER, _INNER_LABELS = 0.45, 0.72  # radii, where the English ring's is 1
_LABEL_ROOM = 36  # degrees between two labels of the inner ring


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """By name: a clock for each language that could be read, and then the curves of them all."""
    read = {code: own.rings for code, own in analysis.tables.languages.items() if own.rings}
    drawn: dict[str, alt.TopLevelMixin] = {
        f"languages.rings.{code}": _rings(own) for code, own in read.items()
    }
    for id, lines in curves(analysis).items():
        drawn[id] = charts.guide(x=next(iter(read.values())).depth) + lines.chart()
    return drawn


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """What a comparison overlays, by the name of its figure."""
    names = [own.name for own in analysis.tables.languages.values()]
    each = [
        own.rings.curves.assign(series=own.name if names.count(own.name) == 1 else f"{own.name} ({code})")
        for code, own in analysis.tables.languages.items()
        if own.rings
    ]
    if not each:
        return {}
    every = pd.concat(each)
    twin = every[every.kind == "twin"].groupby("depth", as_index=False).landed.mean()
    frames = {
        "stated": pd.concat([every[every.kind == "stated"], twin.assign(series="untrained twin, mean")]),
        "computed": every[every.kind == "computed"],
    }
    return {f"languages.{kind}": _landing(kind, frame) for kind, frame in frames.items() if len(frame)}


def _landing(kind: str, frame: pd.DataFrame) -> Curves:
    title = f"{kind.capitalize()} values that land right"
    return Curves(frame.drop(columns="kind"), "depth", "landed", title, {"domain": [0, 1]})


def _rings(shown: Rings) -> alt.HConcatChart:
    angles = shown.angles.reset_index(drop=True)
    english, other = np.array(shown.english)[angles.place], np.array(shown.words)[angles.place]
    frame = angles.drop(columns="place").assign(
        value=english, word=other, label=angles.groupby(["kind", "depth"]).other.transform(_spaced)
    )
    face = clock.dial(frame).transform_filter(charts.chosen("depth", "kind"))
    picked = face.transform_filter(charts.chosen("value"))
    tooltip = ["value:N", "word:N", "english:Q", "other:Q", "difference:Q", "radius:Q"]
    to_dot = {
        end: f"{_INNER} * {wave}(datum.other * PI / 180)" for end, wave in (("x2", "sin"), ("y2", "cos"))
    }
    drawing = alt.layer(
        clock.rim(),
        clock.rim(_INNER),
        clock.spokes(picked, "english", 0, 1, color=charts.BLUE, strokeWidth=3, opacity=0.45),
        clock.spokes(picked, "other", 0, _INNER, color=charts.ORANGE, strokeWidth=3),
        clock.spokes(face, "label", 0, _INNER + 0.12, color=charts.ORANGE).transform_calculate(**to_dot),
        clock.dots(face, "english", 1, color=charts.BLUE).encode(tooltip=tooltip),
        clock.dots(face, "other", _INNER, color=charts.ORANGE).encode(tooltip=tooltip),
        clock.rim_labels(face, "english", "value"),
        clock.labels(face, "label", "word", _INNER_LABELS, fontSize=10),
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


def _spaced(angles: pd.Series) -> np.ndarray:
    """Angles for labels, in degrees: each at its own, unless it must move to clear its neighbours."""
    ordered = np.sort(angles)
    first = ordered[np.diff(ordered, prepend=ordered[-1] - 360).argmax()]  # the one after the widest gap
    along = (angles.to_numpy() - first) % 360
    order, room = np.argsort(along), min(_LABEL_ROOM, 360 / len(along)) * np.arange(len(along))
    along[order] = isotonic_regression(along[order] - room).x + room
    return first + along
