"""For each cycle: a clock of one shift's turn, a small clock for each depth, and the turn through depth."""

import altair as alt
import numpy as np
import pandas as pd

from caseback.charts import charts, clock
from caseback.charts.curves import Curves
from caseback.clocks.hands import Hands
from caseback.maths import circles
from caseback.studies.study import Analysis
from caseback.studies.turns.tables import Tables, Turns

_SMALL = 68  # the side of a small clock
_SMALL_RIM = 1.42  # It has no labels, so its rim takes their room.
_FURTHEST = 1.35  # A dot beyond this radius is drawn at it.
_MOST_DOTS = 12_000  # for a cycle, over all depths; a deeper model shows fewer, except at the judged depth
_GOLDEN = (1 + 5**0.5) / 2
_COLUMNS = {"ideal": "Ideal", "turn": "Turn", "spread": "Spread", "radius": "Radius", "landed": "Landed"}


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """By name, for each cycle that has shifted prompts and a face."""
    drawn: dict[str, alt.TopLevelMixin] = {}
    for name, turns in _turning(analysis.tables).items():
        drawn[f"turns.{name}"] = _clock(turns)
        drawn[f"turns.{name}.depths"] = _small_clocks(turns.means)
        if len(turns.fractions):
            drawn[f"turns.{name}.fraction"] = _fraction_chart(turns)
    return drawn


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """What a comparison overlays, by the name of its figure."""
    return {
        f"turns.{name}.fraction": _fraction_curves(turns.fractions)
        for name, turns in _turning(analysis.tables).items()
        if len(turns.fractions)
    }


def _turning(tables: Tables) -> dict[str, Turns]:
    return {name: cycle.turns for name, cycle in tables.cycles.items() if cycle and cycle.turns}


def _shift_picker(means: pd.DataFrame) -> alt.Parameter:
    return charts.picker("steps", means.steps.unique(), "Shift", labels=list(means.label.unique()))


def _clock(turns: Turns) -> alt.HConcatChart:
    hands, values, depths = turns.hands, turns.values, turns.hands.face.depths
    angles = np.degrees(hands.face.angles).round(1)
    ideal = np.degrees(circles.ideal_angles(len(values)))
    stated = pd.DataFrame({"value": values, "ideal": ideal, "angles": angles.T.tolist()})
    face = clock.dial(stated).transform_calculate(angle="datum.angles[chosen_depth]")
    origin = f"{angles.tolist()}[chosen_depth][chosen_start]"
    means = clock.dial(turns.means.round(2)).transform_filter(charts.chosen("depth"))
    hand = means.transform_filter(charts.chosen("steps")).transform_calculate(
        origin="origin", measured="origin + datum.turn", aim="origin + datum.ideal"
    )
    dots = (
        clock.dial(_dots(hands, turns.depth))
        .transform_filter(charts.chosen("steps"))
        # Vega calculates in place, so a list that was overwritten would be gone at the next depth.
        .transform_calculate(turns_here="datum.turns[chosen_depth]", radii_here="datum.radii[chosen_depth]")
        .transform_flatten(["starts", "turns_here", "radii_here"], ["start", "turn", "radius"])
        .transform_filter("isValid(datum.turn)")
        .transform_calculate(angle="origin + datum.turn", reach="datum.radius / 20")
    )
    own, tooltip = charts.chosen("start"), [alt.Tooltip("turn:Q", title="Turn (°)")]
    drawing = alt.layer(
        clock.rim(),
        clock.spokes(face, "ideal", 0.93, 1, color=charts.INK, strokeWidth=2.5),
        clock.dots(dots, "angle", "reach", color=charts.BLUE, size=20, opacity=0.35).encode(tooltip=tooltip),
        clock.dots(dots.transform_filter(own), "angle", "reach", color=charts.ORANGE, size=36),
        clock.arc(hand, "origin", "turn", 0.3, color=charts.BLUE, strokeWidth=2),
        clock.spokes(hand, "aim", 0, 0.9, color=charts.GREY, strokeDash=[4, 4], strokeWidth=1.5),
        clock.spokes(hand, "origin", 0, 0.55, color=charts.INK, strokeWidth=4),
        clock.spokes(hand, "measured", 0, 0.9, color=charts.BLUE, strokeWidth=3),
        clock.rim_labels(face, "angle", "value"),
    )
    formats = {"radius": "format(datum.radius, '.2f')", "landed": "format(datum.landed, '.0%')"}
    texts = means.transform_calculate(
        **{f"{f}_text": formats.get(f, f"format(datum.{f}, '.1f') + '°'") for f in _COLUMNS}
    )
    headings = {f"{field}_text": title for field, title in _COLUMNS.items()}
    table = clock.text_table(texts, "label", headings, turns.means.steps.nunique())
    return alt.hconcat(drawing, table, center=True).add_params(
        charts.slider("depth", depths[0], depths[-1], turns.depth, "Depth"),
        charts.picker("start", range(len(values)), "Start", labels=values),
        _shift_picker(turns.means),
        alt.param(name="origin", expr=origin),
    )


def _dots(hands: Hands, judged: int) -> pd.DataFrame:
    """A row for each shift, whose `turns` (degrees) and `radii` (twentieths) are lists [depth][prompt]."""
    share = min(1, _MOST_DOTS / hands.moves.size)
    rows = []
    for steps in hands.singles + hands.doubles:
        own = hands.rows([steps])
        # Steps of the golden ratio spread over the wordings and starts, so any first few are a fair sample.
        own = own[np.argsort(np.arange(len(own)) * _GOLDEN % 1)]
        few = own[: int(np.ceil(share * len(own)))]
        moves = [hands.moves[own if depth == judged else few, depth] for depth in range(hands.moves.shape[1])]
        rows.append(
            {
                "steps": steps,
                "starts": hands.table.start.to_numpy()[own].tolist(),
                "turns": [np.rint(np.angle(m, deg=True)).astype(int).tolist() for m in moves],
                "radii": [np.rint(20 * np.abs(m).clip(max=_FURTHEST)).astype(int).tolist() for m in moves],
            }
        )
    return pd.DataFrame(rows)


def _small_clocks(means: pd.DataFrame) -> alt.FacetChart:
    shown = means[["steps", "depth", "ideal", "turn", "spread", "radius"]].round(2)
    base = charts.chart(None, _SMALL, _SMALL).transform_calculate(
        top="0", reach=f"min(datum.radius, 1.05) * {_SMALL_RIM}"
    )
    tooltip = ["depth:Q", *(alt.Tooltip(f"{f}:Q", title=_COLUMNS[f]) for f in ("turn", "spread", "radius"))]
    rim = {"filled": True, "fillOpacity": 0, "stroke": charts.GREY, "strokeWidth": 1}
    small = alt.layer(
        clock.spokes(base, "top", 1.2, _SMALL_RIM, color=charts.INK, strokeWidth=1.5),
        clock.spokes(base, "ideal", 0, _SMALL_RIM, color=charts.GREY, strokeDash=[3, 3]),
        clock.spokes(base, "turn", 0, _SMALL_RIM, color=charts.BLUE, strokeWidth=2),
        clock.dots(base, "turn", "reach", color=charts.BLUE, size=30),
        clock.dots(base, "top", 0, size=(_SMALL * _SMALL_RIM / clock.REACH) ** 2, **rim).encode(
            tooltip=tooltip
        ),
    )
    by_depth = alt.Facet("depth:O", title=charts.DEPTH, header=alt.Header(labelPadding=0))
    return (
        small.facet(by_depth, data=charts.data(shown), columns=9, spacing=6)
        .transform_filter(charts.chosen("steps"))
        .add_params(_shift_picker(means))
    )


def _fraction_curves(fractions: pd.DataFrame) -> Curves:
    both = pd.concat(
        fractions.assign(series=fractions.series + f": {title}", value=fractions[field])
        for field, title in (("fraction", "fraction of the ideal turn"), ("radius", "radius"))
    )
    return Curves(both[["series", "depth", "value"]], "depth", "value", "Median over prompts")


def _fraction_chart(turns: Turns) -> alt.LayerChart:
    lines = _fraction_curves(turns.fractions).chart()
    radii = "indexof(datum.series, 'radius') >= 0"
    lines = lines.encode(strokeDash=alt.condition(radii, alt.value([2, 3]), alt.value([1, 0])))
    return charts.guide(x=turns.depth) + charts.guide(y=1) + lines
