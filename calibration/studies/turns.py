"""Simulated full runs of `turns`, on a model that answers one shift."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import xarray as xr

from calibration import hands, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.clocks import cycles
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands
from caseback.clocks.judged import Judged
from caseback.clocks.schema import Cycle, cycles_of
from caseback.maths.intervals import exact
from caseback.studies.turns import analyse, refits

# Of one prompt: its turn in ideal steps, its weights, and the lead of its mixture. About those of SmolLM2.
STEP_SCATTER, WEIGHT_SCATTER, LEAD_SCATTER = 0.25, 0.15, 0.05
FACE_SCATTER = 0.25  # of the weight on the start, between faces that are fitted to one wording each
WIDTH = 16


def land(rng: np.random.Generator, truth: float, steps: str) -> Measurement:
    """`truth` is the share that land on their result."""
    return analyse.land(hands.landing(rng, hands.days(steps), truth), rng)


def step(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the mean move, in ideal steps. The result weighs more where the move is longer."""
    table = hands.days("1")
    steps = truth + STEP_SCATTER * hands.by_depth(rng, table)
    return analyse.step(
        Judged(hands.turned(table, steps, steps=steps, result=steps), hands.RULE, by_weight=True)
    )


def mixture(rng: np.random.Generator, truth: float, criterion: str) -> Measurement:
    """`truth` is the mean of that criterion. The others are far above their thresholds."""
    table, means = hands.days("1"), {"start": 0.5, "result": 0.5, "lead": 0.2} | {criterion: truth}
    start, result = (
        means[name] + WEIGHT_SCATTER * hands.by_depth(rng, table) for name in ("start", "result")
    )
    lead = means["lead"] + LEAD_SCATTER * hands.by_depth(rng, table)
    mixed = hands.turned(table, result, start=start, result=result, mixture=lead)
    return analyse.mixture(Judged(mixed, hands.RULE, by_weight=True))


def on_a_sampled_face(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the weight on the start. The face is fitted to wordings that differ, as a real one is.

    Shifted prompts hold a second code for their start, of which each plain wording has more or less.
    """
    (plain, cycle), table = _plain_days(), hands.days("1")
    stated, second = np.split(np.linalg.qr(rng.normal(size=(WIDTH, 2 * hands.DAYS))).Q.T, 2)
    leaning = FACE_SCATTER * hands.scatter(rng, plain, 1)
    face = Face(plain, (stated[plain.start] + leaning * second[plain.start])[:, None])
    start = truth + WEIGHT_SCATTER * hands.scatter(rng, table, 1)
    states = start * stated[table.start] + 0.5 * stated[(table.start + 1) % hands.DAYS] + second[table.start]
    refitted = refits.Refits(face)
    captured = xr.Dataset(
        face.placed(states[:, None], table, hands.DAYS) | refitted.placed(states[:, None], table, hands.DAYS)
    )
    judged = Judged(Hands.from_spans(face, table, captured.span.values, cycle), hands.RULE, by_weight=True)
    values = refitted.values(judged, captured, cycle, analyse.weights)
    measured = refits.widened(analyse.mixture(judged), values, (-np.inf, np.inf))
    return replace(measured, estimates={**measured.estimates, "result": exact(0.5), "lead": exact(0.2)})


@cache
def _plain_days() -> tuple[pd.DataFrame, Cycle]:
    setup = plans.planned("faces")
    return cycles.items(setup, [0]).query("cycle == 'days'").reset_index(drop=True), cycles_of(setup)["days"]


def sums_answered(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share that are answered with the sum."""
    table = hands.days("2+1")
    table = table.assign(correct=hands.successes(rng, table, truth), second_only=False)
    return analyse.answers(hands.landing(rng, table, 1))


CASES = [
    Planted("turns.land.days", "landed", partial(land, steps="1"), effect=0.85, costly=True),
    Planted("turns.step.days", "ratio", step, effect=1, costly=True),
    *(
        Planted("turns.mixture.days", name, partial(mixture, criterion=name), effect=effect, costly=True)
        for name, effect in [("start", 0.38), ("result", 0.64), ("lead", 0.14)]
    ),
    Planted("turns.mixture.days", "start", on_a_sampled_face, 0.38, variant="on a sampled face", costly=True),
    Planted("turns.compose.days", "landed", partial(land, steps="2+1"), effect=0.75, costly=True),
    Planted("turns.sum.days", "answered", sums_answered, effect=0.75, costly=True),
]
