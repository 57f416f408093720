"""For each cycle: a clock of one shift's turn, a small clock for each depth, and the turn through depth."""

import altair as alt
import numpy as np
import pandas as pd

from caseback.charts import bands, charts, clock
from caseback.charts.curves import Curves, Menu, named_items
from caseback.clocks import units
from caseback.clocks.hands import Hands
from caseback.clocks.steps import label
from caseback.maths import circles, turning
from caseback.studies.study import Analysis
from caseback.studies.turns.tables import Tables, Turns

_SMALL = 68  # the side of a small clock
_SMALL_RIM = 1.42  # It has no labels, so its rim takes their room.
_FURTHEST = 1.35  # A dot beyond this radius is drawn at it.
_MOST_DOTS = 12_000  # for a cycle, over all depths; a deeper model shows fewer, except at the judged depth
_GOLDEN = (1 + 5**0.5) / 2
_FRACTION, _FRACTIONS = "Share of the ideal turn, or radius", {"domain": [-0.5, 1.5], "clamp": True}
_ALL = -1  # in the menu of starts
_COLUMNS = {"ideal": "Ideal", "turn": "Turn", "spread": "Spread", "radius": "Radius", "landed": "Landed"}
_KEY = [
    charts.Entry("start", charts.INK),
    charts.Entry("mean turn", charts.BLUE),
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
        if (id := f"turns.{name}.fraction") in lines:
            guides = charts.guide(x=turns.depth, label="judged") + charts.guide(y=1, label="ideal")
            drawn[id] = guides + lines[id].chart()
    return drawn


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """What a comparison overlays, by the name of its figure."""
    found = {}
    for name, turns in _turning(analysis.tables).items():
        hands = turns.hands
        if kinds := [
            steps for steps in hands.singles + hands.doubles if len(hands.rows_with_fraction([steps]))
        ]:
            frame = pd.concat(_fractions(turns, steps).assign(steps=steps) for steps in kinds)
            menus = [_shifts(turns, kinds)]
            found[f"turns.{name}.fraction"] = Curves(
                frame, "depth", "value", _FRACTION, _FRACTIONS, menus, absolute=True
            )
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
    stated = pd.DataFrame({"value": values, "step": steps, "ideal": ideal, "angles": angles.T.tolist()})
    face = clock.dial(stated).transform_calculate(
        angle=f"{pooled} ? datum.ideal : datum.angles[chosen_depth]",
        name=f"{pooled} ? datum.step : datum.value",
    )
    means = clock.dial(turns.means.assign(by_start=_by_start(turns)).round(2)).transform_filter(
        charts.chosen("depth")
    )
    hand = (
        means.transform_filter(charts.chosen("steps"))
        .transform_calculate(own=f"{pooled} ? datum.turn : datum.by_start[chosen_start]")
        .transform_calculate(origin="origin", measured="origin + datum.own", aim="origin + datum.ideal")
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
        clock.spokes(hand, "measured", 0, 0.9, color=charts.BLUE, strokeWidth=3),
        clock.dots(dots, "angle", "reach", color=charts.BLUE, size=22, opacity=0.45).encode(tooltip=tooltip),
        clock.rim_labels(face, "angle", "name"),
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


def _by_start(turns: Turns) -> list[list[int]]:
    """[row of `means`][start]: the mean turn of the prompts with that start, in degrees."""
    hands, found = turns.hands, []
    for steps, of_shift in turns.means.groupby("steps", sort=False):
        rows = hands.rows([steps])
        made, starts = np.angle(hands.moves[rows][:, of_shift.depth]).T, hands.table.start.to_numpy()[rows]
        means = np.stack(
            [circles.circular_mean(made[:, starts == start]) for start in range(hands.count)], -1
        )
        found += np.rint(np.degrees(turning.unwrapped(means, hands.ideals[rows[0]]))).astype(int).tolist()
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


def _fractions(turns: Turns, steps: str) -> pd.DataFrame:
    """One shift through depth: the mean turn as the claim takes it, the median prompt's, and the radius.

    Models answer different wordings, so the mean over all that were asked is there for comparisons.
    """
    hands, depths = turns.hands, turns.hands.face.depths
    rows = hands.rows([steps])
    moves, ideal = hands.moves[rows], hands.ideals[rows[0]]
    mean = _mean_turn(hands, steps).assign(series="mean turn")
    others = {
        "the median prompt's turn": np.median(turning.fractions(np.angle(moves), ideal), axis=0),
        "mean radius": np.abs(moves).mean(0),
    }
    lines = [
        mean[["depth", "prompts"]].assign(value=values[depths], series=name)
        for name, values in others.items()
    ]
    everywhere = _mean_turn(turns.asked, steps).drop(columns=["low", "high"])
    return pd.concat([mean, *lines, everywhere.assign(series="mean turn, in every wording asked")])


def _mean_turn(hands: Hands, steps: str) -> pd.DataFrame:
    rows = hands.rows([steps])
    asked, ideal = hands.table.iloc[rows], hands.ideals[rows[0]]
    turns, labels = np.angle(hands.moves[rows]), units.labels(asked)
    means = {depth: turning.step_ratio(turns[:, depth], labels, ideal) for depth in hands.face.depths}
    return bands.of_estimates(means).assign(prompts=named_items(asked.text, "prompt"))
