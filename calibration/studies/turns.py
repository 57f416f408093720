"""Simulated full runs of `turns`, on a model that answers one shift."""

import numpy as np

from calibration import hands
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.clocks.hands import Hands
from caseback.studies.turns import analyse

STEP_SCATTER = 0.25  # of one prompt's turn, in ideal steps


def land(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share that land on their result."""
    return analyse.land(_judged(hands.landing(rng, hands.days("1"), truth)), rng)


def step(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the mean turn, in ideal steps."""
    table = hands.days("1")
    return analyse.step(_judged(hands.turned(table, truth + STEP_SCATTER * hands.scatter(rng, table))))


def sums_landed(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share that land on the sum. All are answered with it."""
    table = hands.days("1+1").assign(correct=True, second_only=False)
    return analyse.compose(_judged(hands.landing(rng, table, truth)), rng)


def sums_answered(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share that are answered with the sum. All land on it."""
    table = hands.days("1+1")
    table = table.assign(correct=hands.successes(rng, table, truth), second_only=False)
    return analyse.compose(_judged(hands.landing(rng, table, 1)), rng)


def _judged(turned: Hands) -> analyse.Judged:
    return analyse.Judged(turned, np.arange(len(turned.table)), depth=0)


CASES = [
    Planted("turns.land.days", "landed", land, effect=0.85, costly=True),
    Planted("turns.step.days", "ratio", step, effect=1, costly=True),
    Planted("turns.compose.days", "landed", sums_landed, effect=0.75, costly=True),
    Planted("turns.compose.days", "answered", sums_answered, effect=0.75, costly=True),
]
