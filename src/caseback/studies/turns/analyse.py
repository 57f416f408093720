"""Whether shifted prompts land on their results, by steps of the right size, and whether two shifts add."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.clocks.face import no_face
from caseback.clocks.hands import Hands
from caseback.clocks.schema import cycles_of
from caseback.clocks.steps import is_double, is_single, label
from caseback.maths import intervals, turning
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.turns.tables import Tables, describe


@dataclass(frozen=True)
class _Test:
    """One of the claims that is made of each cycle."""

    name: str
    takes: Callable[[str], bool]  # whether it is about prompts with these `steps`
    needs: str  # the same, in words
    measure: Callable[[Hands, np.ndarray, int, np.random.Generator], Measurement]  # of these rows, at a depth


def analyse(setup: Setup) -> Analysis[Tables]:
    """The three claims of each cycle, from the captures `faces` and `turns`."""
    measurements, described = {}, {}
    for name, cycle in cycles_of(setup).items():
        hands = Hands.of(setup, name)
        for test in _TESTS:
            id = f"turns.{test.name}.{name}"
            measurements[id] = _measured(test, hands, setup.claims[id], setup.rng(id))
        described[name] = describe(hands, setup.claims[f"turns.land.{name}"], cycle)
    return Analysis(measurements, Tables(described))


def _measured(test: _Test, hands: Hands, claim: Claim, rng: np.random.Generator) -> Measurement:
    candidates = [steps for steps in hands.accuracy if test.takes(steps)]
    depth, gates = hands.face.judged(claim.parameters["depth"]), hands.gates(candidates)
    if not candidates:
        return Measurement(gates=gates, untestable=f"This cycle has no wording for {test.needs}.")
    if depth not in hands.face.depths:
        return Measurement(gates=gates, depth=depth, untestable=no_face(depth))
    # If none passes the claim is untestable, and what was measured on all of them is shown.
    chosen = hands.passing(claim, candidates) or candidates
    measured = test.measure(hands, hands.rows(chosen), depth, rng)
    details = {**measured.details, "shifts": ", ".join(map(label, chosen)), "chance": 1 / hands.count}
    return replace(measured, gates=gates, n=hands.count, depth=depth, details=details)


def _land(hands: Hands, rows: np.ndarray, depth: int, rng: np.random.Generator) -> Measurement:
    starts, shifts = hands.table.start.to_numpy()[rows], hands.table["shift"].to_numpy()[rows]
    landed = hands.landed(depth)[rows]
    return Measurement(
        {"landed": intervals.proportion(turning.rates(hands.hits(depth)[rows], starts))},
        {"relabelings": turning.landing_control(landed, starts, shifts, hands.count, rng)},
        details={"stayed": (landed == starts).mean(), "radius": np.abs(hands.points[rows, depth]).mean()},
    )


def _step(hands: Hands, rows: np.ndarray, depth: int, rng: np.random.Generator) -> Measurement:
    moves, ideal = hands.moves[rows, depth], turning.ideal_turn(1, hands.count)
    ratio = turning.step_ratio(np.angle(moves), hands.table.start.to_numpy()[rows], ideal)
    details = {
        "turn": np.degrees(ratio.value * ideal),
        "ideal": np.degrees(ideal),
        "spread": np.degrees(turning.spread(np.angle(moves))),
        "radius": np.abs(moves).mean(),
    }
    return Measurement({"ratio": ratio}, details=details)


def _compose(hands: Hands, rows: np.ndarray, depth: int, rng: np.random.Generator) -> Measurement:
    landing, asked = _land(hands, rows, depth, rng), hands.table.iloc[rows]
    answered = intervals.proportion(turning.rates(asked.correct.to_numpy(), asked.start.to_numpy()))
    return replace(
        landing,
        estimates={**landing.estimates, "answered": answered},
        details={"second_only": asked.second_only.mean()},
    )


_TESTS = [
    _Test("land", is_single, "a shift", _land),
    _Test("step", lambda steps: steps == "1", "a shift of one", _step),
    _Test("compose", is_double, "two steps", _compose),
]
