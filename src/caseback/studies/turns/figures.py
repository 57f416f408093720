"""For each cycle: a clock of one shift's turn, a small clock for each depth, and the turn through depth."""

import altair as alt
import numpy as np
import pandas as pd

from caseback.charts import charts, clock
from caseback.charts.curves import Curves, Menu
from caseback.clocks.hands import Hands
from caseback.clocks.steps import label
from caseback.maths import circles, turning
from caseback.studies.study import Analysis
from caseback.studies.turns.lines import fractions, scale_holding, weights
from caseback.studies.turns.tables import Tables, Turns

_SMALL = 68  # the side of a small clock
_SMALL_RIM = 1.42  # It has no labels, so its rim takes their room.
_FURTHEST = 1.35  # A dot beyond this radius is drawn at it.
_MOST_DOTS = 12_000  # for a cycle, over all depths; a deeper model shows fewer, except at the judged depth
_GOLDEN = (1 + 5**0.5) / 2
_FRACTION, _WEIGHT = "Share of the ideal turn, or radius", "Weight, or share of variance"
_ALL = -1  # in the menu of starts
_COLUMNS = {
    "ideal": "Ideal",
    "turn": "Turn",
    "moved": "Moved",
    "spread": "Spread",
    "radius": "Radius",
    "landed": "Landed",
}
_KEY = [
    charts.Entry("start", charts.INK),
    charts.Entry("mean turn", charts.BLUE),
    charts.Entry("without the start", charts.ORANGE),
    charts.Entry("ideal turn", charts.GREY, dashed=True),
    charts.Entry("one prompt", charts.BLUE, "circle"),
]


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """By name, for each cycle that has shifted prompts and a face."""
    drawn: dict[str, alt.TopLevelMixin] = {}
    lines = curves(analysis)
    for name, turns in _turning(analysis.tables).items():
        drawn[f"turns.{name}"] = _clock(turns)
        drawn[f"turns.{name}.depths"] = _small_clocks(turns)
        judged = charts.guide(x=turns.depth, label="judged")
        if (id := f"turns.{name}.fraction") in lines:
            drawn[id] = judged + charts.guide(y=1, label="ideal") + lines[id].chart()
        drawn[f"turns.{name}.weights"] = judged + lines[f"turns.{name}.weights"].chart()
    return drawn


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """What a comparison overlays, by the name of its figure."""
    found = {}
    for name, turns in _turning(analysis.tables).items():
        means = turns.means
        if kinds := list(means.steps[means.ideal != 0].unique()):
            frame = pd.concat(fractions(turns, steps).assign(steps=steps) for steps in kinds)
            scale, menus = scale_holding(frame[frame.depth == turns.depth]), [_shifts(turns, kinds)]
            found[f"turns.{name}.fraction"] = Curves(
                frame, "depth", "value", _FRACTION, scale, menus, absolute=True
            )
        scale, menus = {"domain": [-0.25, 1.25], "clamp": True}, [_shifts(turns, list(means.steps.unique()))]
        found[f"turns.{name}.weights"] = Curves(weights(turns), "depth", "value", _WEIGHT, scale, menus)
    return found


def _turning(tables: Tables) -> dict[str, Turns]:
    return {name: cycle.turns for name, cycle in tables.cycles.items() if cycle and cycle.turns}


def _shifts(turns: Turns, kinds: list[str]) -> Menu:
    """It opens at the first shift that the claims count."""
    first = next((steps for steps in turns.passing if steps in kinds), None)
    return Menu("steps", "Shift", first, {steps: label(steps) for steps in kinds})


def _shift_picker(turns: Turns) -> alt.Parameter:
    return _shifts(turns, list(turns.means.steps.unique())).picker(turns.means)


def _clock(turns: Turns) -> alt.HConcatChart:
    """All starts share a dial of even steps. One start is drawn on the face, with only its own prompts."""
    hands, values, depths = turns.hands, turns.values, turns.hands.face.depths
    angles, pooled = np.degrees(hands.face.angles).round(1), f"chosen_start === {_ALL}"
    ideal = np.degrees(circles.ideal_angles(len(values)))
    steps = ["start", *(f"+{count}" for count in range(1, len(values)))]
    labels = np.array([clock.spaced(at_depth, clock.RIM_ROOM) for at_depth in angles]).round(1)
    stated = pd.DataFrame(
        {
            "value": values,
            "step": steps,
            "ideal": ideal,
            "angles": angles.T.tolist(),
            "labels": labels.T.tolist(),
        }
    )
    face = clock.dial(stated).transform_calculate(
        angle=f"{pooled} ? datum.ideal : datum.angles[chosen_depth]",
        label=f"{pooled} ? datum.ideal : datum.labels[chosen_depth]",
        name=f"{pooled} ? datum.step : datum.value",
    )
    shown = turns.means[["steps", "label", "depth", *_COLUMNS]].assign(by_start=_by_start(turns))
    means = clock.dial(shown.round(3)).transform_filter(charts.chosen("depth"))
    hand = (
        means.transform_filter(charts.chosen("steps"))
        .transform_calculate(own=f"{pooled} ? datum.turn : datum.by_start[chosen_start]")
        .transform_calculate(
            origin="origin",
            measured="isValid(datum.own) ? origin + datum.own : null",
            left="origin + datum.moved",
            aim="origin + datum.ideal",
        )
    )
    dots = (
        clock.dial(_dots(hands, turns.depth))
        .transform_filter(charts.chosen("steps"))
        # Vega calculates in place, so a list that was overwritten would be gone at the next depth.
        .transform_calculate(turns_here="datum.turns[chosen_depth]", radii_here="datum.radii[chosen_depth]")
        .transform_flatten(["starts", "turns_here", "radii_here"], ["start", "turn", "radius"])
        .transform_filter(f"isValid(datum.turn) && ({pooled} || {charts.chosen('start')})")
        .transform_calculate(
            angle="origin + datum.turn", reach="datum.radius / 20", began="names[datum.start]"
        )
    )
    tooltip = [alt.Tooltip("began:N", title="start"), alt.Tooltip("turn:Q", title="turn (°)")]
    drawing = alt.layer(
        clock.rim(),
        clock.spokes(face, "angle", 0.93, 1, color=charts.INK, strokeWidth=2.5),
        clock.arc(hand, "origin", "own", 0.3, color=charts.BLUE, strokeWidth=2),
        clock.spokes(hand, "aim", 0, 0.9, color=charts.GREY, strokeDash=[4, 4], strokeWidth=1.5),
        clock.spokes(hand, "origin", 0, 0.55, color=charts.INK, strokeWidth=4),
        clock.spokes(hand, "left", 0, 0.8, color=charts.ORANGE, strokeWidth=2),
        clock.spokes(hand, "measured", 0, 0.9, color=charts.BLUE, strokeWidth=3),
        clock.dots(dots, "angle", "reach", color=charts.BLUE, size=22, opacity=0.45).encode(tooltip=tooltip),
        clock.rim_labels(face, "label", "name"),
    )
    formats = {"radius": "format(datum.radius, '.2f')", "landed": "format(datum.landed, '.0%')"}
    texts = means.transform_calculate(
        **{f"{f}_text": formats.get(f, f"format(datum.{f}, '.1f') + '°'") for f in _COLUMNS}
    )
    headings = {f"{field}_text": title for field, title in _COLUMNS.items()}
    table = clock.text_table(texts, "label", headings, turns.means.steps.nunique())
    return alt.hconcat(
        charts.keyed(drawing, *_KEY), table.properties(title="Over all starts"), center=True
    ).add_params(
        charts.slider("depth", depths[0], depths[-1], turns.depth, "Depth"),
        charts.picker("start", range(_ALL, len(values)), "Start", labels=["all", *values]),
        _shift_picker(turns),
        alt.param(name="origin", expr=f"{pooled} ? 0 : {angles.tolist()}[chosen_depth][chosen_start]"),
        alt.param(name="names", value=values),
    )


def _by_start(turns: Turns) -> list[list[int | None]]:
    """[row of `means`][start]: the mean turn of the prompts with that start, in degrees, if any was asked."""
    hands, found = turns.hands, []
    for steps, of_shift in turns.means.groupby("steps", sort=False):
        rows = hands.rows([steps])
        made, starts = np.angle(hands.moves[rows][:, of_shift.depth]).T, hands.table.start.to_numpy()[rows]
        means = np.full((len(made), hands.count), None)
        for start in np.unique(starts):
            mean = turning.unwrapped(circles.circular_mean(made[:, starts == start]), hands.ideals[rows[0]])
            means[:, start] = np.rint(np.degrees(mean)).astype(int).tolist()
        found += means.tolist()
    return found


def _dots(hands: Hands, judged: int) -> pd.DataFrame:
    """A row for each shift, whose `turns` (degrees) and `radii` (twentieths) are lists [depth][prompt]."""
    share = min(1, _MOST_DOTS / hands.moves.size)
    rows = []
    for steps in hands.singles + hands.doubles:
        places = hands.rows([steps])
        # Steps of the golden ratio spread over the wordings and starts, so any first few are a fair sample.
        places = places[np.argsort(np.arange(len(places)) * _GOLDEN % 1)]
        few = places[: int(np.ceil(share * len(places)))]
        moves = [
            hands.moves[places if depth == judged else few, depth] for depth in range(hands.moves.shape[1])
        ]
        rows.append(
            {
                "steps": steps,
                "starts": hands.table.start.to_numpy()[places].tolist(),
                "turns": [np.rint(np.angle(m, deg=True)).astype(int).tolist() for m in moves],
                "radii": [np.rint(20 * np.abs(m).clip(max=_FURTHEST)).astype(int).tolist() for m in moves],
            }
        )
    return pd.DataFrame(rows)


def _small_clocks(turns: Turns) -> alt.FacetChart:
    shown = turns.means[["steps", "depth", "ideal", "turn", "spread", "radius"]].round(2)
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
        .add_params(_shift_picker(turns))
    )
