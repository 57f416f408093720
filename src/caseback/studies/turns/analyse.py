"""Whether shifted prompts land on their results, by steps of the right size, and whether two shifts add."""

from dataclasses import replace

import numpy as np

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.clocks.hands import Hands, label
from caseback.maths import intervals, turning
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.turns import tables


def analyse(setup: Setup) -> Analysis:
    hands = {name: Hands.of(setup, name) for name in setup.stimuli["cycles"]}
    measurements, described = {}, {}
    for id, claim in setup.claims.items():
        assert claim.subject is not None
        kind, own = id.split(".")[1], hands[claim.subject]
        measurements[id] = _measured(kind, own, claim, setup.rng(id))
        if kind == "land" and len(own.table):
            described[claim.subject] = tables.describe(own, claim, setup.stimuli["cycles"][claim.subject])
    return Analysis(measurements, {"cycles": list(hands), "turns": described})


def _measured(kind: str, hands: Hands, claim: Claim, rng: np.random.Generator) -> Measurement:
    candidates, lacking, measure = {
        "land": (hands.singles, "a shift", _land),
        "step": ([steps for steps in hands.singles if steps == "1"], "a shift of one", _step),
        "compose": (hands.doubles, "two steps", _compose),
    }[kind]
    depth, gates = hands.face.judged(claim.parameters["depth"]), hands.gates(candidates)
    if not candidates:
        return Measurement(gates=gates, untestable=f"This cycle has no wording for {lacking}.")
    if depth not in hands.face.depths:
        reason = f"At depth {depth} the model has the same state for every value, so it has no face."
        return Measurement(gates=gates, depth=depth, untestable=reason)
    # If none passes the claim is untestable, and what was measured on all of them is shown.
    chosen = hands.passing(claim, candidates) or candidates
    measured = measure(hands, hands.rows(chosen), depth, rng)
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
