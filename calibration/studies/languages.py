"""Simulated full runs of `languages`, in Chinese. Wordings that share a format are alike."""

from functools import cache

import numpy as np
import pandas as pd

from calibration import hands, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.clocks import screening
from caseback.studies.languages import analyse, design


def stated(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share of stated days that land on the same English day."""
    few = _prompts(0, design.TWINS_WORDINGS)
    twin = hands.turned(few, rng.integers(hands.DAYS, size=(len(few), 1)).repeat(hands.DEPTHS, 1))
    return analyse.measure(hands.landing(rng, _prompts(0), truth), twin, rng)


def computed(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share that land on the English result, for the one shift that the model answers."""
    return analyse.measure(hands.landing(rng, _prompts(1), truth), None, rng)


@cache
def _prompts(shift: int, wordings: int | None = None) -> pd.DataFrame:
    setup = plans.planned("languages")
    lines = design.lines(setup, design.languages(setup)["zh"], [shift]).assign(correct=True)
    return screening.within(lines, screening.in_turn(lines)[:wordings]).reset_index(drop=True)


CASES = [
    Planted("languages.stated.zh", "landed", stated, effect=0.85, costly=True),
    Planted("languages.computed.zh", "landed", computed, effect=0.85, costly=True),
]
