"""Simulated full runs of `languages`, in Chinese. Wordings that share a format are alike."""

from functools import cache

import numpy as np
import pandas as pd

from calibration import hands, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.studies.languages import analyse, design
from caseback.studies.languages.reading import Selected

STATED, COMPUTED = "languages.stated.zh", "languages.computed.zh"


def stated(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share of stated days that land on the same English day."""
    twin = hands.turned(_prompts(0), rng.integers(hands.DAYS, size=len(_prompts(0))))
    return analyse.measure_stated(
        plans.planned("languages"), STATED, _selected(rng, 0, truth), twin, _chinese()
    )


def computed(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share that land on the English result, for the one shift that the model answers."""
    return analyse.measure_computed(
        plans.planned("languages"), COMPUTED, _selected(rng, 1, truth), _chinese()
    )


@cache
def _chinese() -> design.Language:
    return design.languages(plans.planned("languages"))["zh"]


@cache
def _prompts(shift: int) -> pd.DataFrame:
    lines = design.lines(plans.planned("languages"), _chinese(), [shift])
    return hands.judged_half(lines).assign(correct=True)


def _selected(rng: np.random.Generator, shift: int, truth: float) -> Selected:
    return Selected(hands.landing(rng, _prompts(shift), truth), depth=0, gates={})


CASES = [
    Planted(STATED, "landed", stated, effect=0.85, costly=True),
    Planted(COMPUTED, "landed", computed, effect=0.85, costly=True),
]
