"""Simulated full runs of `turns`, on a model that answers one shift."""

from functools import partial

import numpy as np

from calibration import hands
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.clocks.judged import Judged
from caseback.studies.turns import analyse

# Of one prompt: its turn in ideal steps, its weights, and the lead of its mixture. About those of SmolLM2.
STEP_SCATTER, WEIGHT_SCATTER, LEAD_SCATTER = 0.25, 0.15, 0.05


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
    Planted("turns.compose.days", "landed", partial(land, steps="2+1"), effect=0.75, costly=True),
    Planted("turns.sum.days", "answered", sums_answered, effect=0.75, costly=True),
]
