"""Whether shifted prompts land on their results, by steps of the right size, and whether two shifts add."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.clocks import units
from caseback.clocks.face import Face, no_face, with_twins_states
from caseback.clocks.hands import Hands
from caseback.clocks.schema import cycles_of
from caseback.clocks.steps import is_double, is_single, label
from caseback.maths import turning
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.turns.tables import Tables, describe


@dataclass(frozen=True)
class Judged:
    """The `rows` of `hands` that a claim counts, and the `depth` at which it is judged."""

    hands: Hands
    rows: np.ndarray
    depth: int

    @property
    def table(self) -> pd.DataFrame:
        """The prompts in those rows."""
        return self.hands.table.iloc[self.rows]


@dataclass(frozen=True)
class _Test:
    """One of the claims that is made of each cycle."""

    name: str
    takes: Callable[[str], bool]  # whether it is about prompts with these `steps`
    needs: str  # the same, in words
    measure: Callable[[Judged, np.random.Generator], Measurement]


def analyse(setup: Setup) -> Analysis[Tables]:
    """The three claims of each cycle, from the captures of `faces` and `turns`, and their twins."""
    measurements, described = {}, {}
    for name, cycle in cycles_of(setup).items():
        hands = Hands.of(setup, name)
        for test in _TESTS:
            id = f"turns.{test.name}.{name}"
            measured = _measured(test, hands, setup.claims[id], setup.rng(id))
            if setup.captures.keys() >= {"faces.twin", "turns.twin"} and "ratio" in measured.estimates:
                measured = replace(measured, twin=_twins_step(setup, name, measured.depth))
            measurements[id] = measured
        stated = Face.whole(setup.captures["faces"], name).table
        described[name] = describe(hands, stated, setup.claims[f"turns.land.{name}"], cycle)
    return Analysis(measurements, Tables(described))


def land(judged: Judged, rng: np.random.Generator) -> Measurement:
    """The share of prompts that lie nearest their result, against relabeled start values."""
    hands, rows, depth = judged.hands, judged.rows, judged.depth
    starts, shifts = judged.table.start.to_numpy(), judged.table["shift"].to_numpy()
    landed = hands.landed(depth)[rows]
    return Measurement(
        {"landed": units.share(hands.hits(depth)[rows], judged.table)},
        {"relabelings": turning.landing_control(landed, starts, shifts, hands.count, rng)},
        details={"stayed": (landed == starts).mean(), "radius": np.abs(hands.points[rows, depth]).mean()},
        readings={"stayed": units.share(landed == starts, judged.table)},
    )


def step(judged: Judged) -> Measurement:
    """The mean turn of prompts with a shift of one, over the ideal turn. The details' angles are degrees."""
    moves, ideal = judged.hands.moves[judged.rows, judged.depth], turning.ideal_turn(1, judged.hands.count)
    ratio = turning.step_ratio(np.angle(moves), units.labels(judged.table), ideal)
    details = {
        "turn": np.degrees(ratio.value * ideal),
        "ideal": np.degrees(ideal),
        "spread": np.degrees(turning.spread(np.angle(moves))),
        "radius": np.abs(moves).mean(),
    }
    ends = ratio.interval and (np.degrees(ratio.interval[0] * ideal), np.degrees(ratio.interval[1] * ideal))
    return Measurement({"ratio": ratio}, details=details, readings={"turn": Estimate(details["turn"], ends)})


def compose(judged: Judged, rng: np.random.Generator) -> Measurement:
    """The shares of two-step prompts that land on their sum, and that are answered with it."""
    landing, asked = land(judged, rng), judged.table
    return replace(
        landing,
        estimates={**landing.estimates, "answered": units.share(asked.correct, asked)},
        details={"second_only": asked.second_only.mean()},
        readings={"second_only": units.share(asked.second_only, asked)},
    )


def _measured(test: _Test, hands: Hands, claim: Claim, rng: np.random.Generator) -> Measurement:
    candidates = [steps for steps in hands.accuracy if test.takes(steps)]
    depth, gates = hands.depth(hands.singles, claim.parameters), hands.gates(candidates)
    if not candidates:
        return Measurement(gates=gates, untestable=f"This cycle has no wording for {test.needs}.")
    if depth not in hands.face.depths:
        return Measurement(gates=gates, depth=depth, untestable=no_face(depth))
    gates["wordings"] = units.count(hands.table.iloc[hands.counted(candidates, claim.gates["shift"])])
    judged = Judged(hands, hands.shown(candidates, claim.gates["shift"]), depth)
    measured = test.measure(judged, rng)
    shifts = ", ".join(map(label, judged.table.steps.unique()))
    details = {**measured.details, "shifts": shifts, "chance": 1 / hands.count}
    return replace(measured, gates=gates, n=units.count(judged.table), depth=depth, details=details)


def _twins_step(setup: Setup, name: str, depth: int | None) -> dict[str, float]:
    """The untrained twin's `ratio`, if it has a face on which to turn."""
    face, captured = Face.of(with_twins_states(setup.captures), name), setup.captures["turns.twin"]
    if depth is None or depth not in face.depths:
        return {}
    hands = Hands.from_states(face, captured.isel(prompt=captured.cycle.values == name))
    measured = step(Judged(hands, hands.rows(["1"]), depth))
    return {"ratio": measured.estimates["ratio"].value}


_TESTS = [
    _Test("land", is_single, "a shift", land),
    _Test("step", lambda steps: steps == "1", "a shift of one", lambda judged, _: step(judged)),
    _Test("compose", is_double, "two steps", compose),
]
