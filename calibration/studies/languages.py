"""Simulated full runs of `languages`, in Chinese. Wordings that share a format are alike."""

from functools import cache

import numpy as np
import pandas as pd

from calibration import hands, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.clocks.units import Unit
from caseback.studies.languages import analyse, design
from caseback.studies.languages.reading import Reading

STATED, COMPUTED = "languages.stated.zh", "languages.computed.zh"


def stated(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share of stated days that land on the same English day."""
    return analyse.measure_stated(plans.planned("languages"), STATED, _reading(rng, 0, truth), _chinese())


def computed(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share that land on the English result, for the one shift that the model answers."""
    reading = _reading(rng, 1, truth)
    return analyse.measure_computed(plans.planned("languages"), COMPUTED, reading, _chinese(), ["1"])


@cache
def _chinese() -> design.Language:
    return design.languages(plans.planned("languages"))["zh"]


@cache
def _prompts(shift: int) -> pd.DataFrame:
    lines = design.lines(plans.planned("languages"), _chinese(), [shift])
    return lines.reset_index(drop=True).assign(correct=True)


def _reading(rng: np.random.Generator, shift: int, truth: float) -> Reading:
    model = hands.landing(rng, _prompts(shift), truth)
    twin = hands.turned(_prompts(0), rng.integers(hands.DAYS, size=len(_prompts(0))))
    return Reading(model, model.points, twin, Unit())


CASES = [
    Planted(STATED, "landed", stated, effect=0.85, costly=True),
    Planted(COMPUTED, "landed", computed, effect=0.85, costly=True),
]
