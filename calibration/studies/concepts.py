"""The claims of concepts, where the neutral sentences differ in how well they show a word's family."""

from functools import cache, partial

import numpy as np

from calibration import noise, plans, structure
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.maths.nulls import Control
from caseback.studies.concepts import analyse, design

BEATEN = dict.fromkeys(("relabelings", "twin"), Control(0, 0))
WORDING_SPREAD = 0.1  # of the logarithm of the families' strength
STRENGTHS = np.linspace(0.3, 0.9, 7)


def placed(rng: np.random.Generator, strength: float, portable: bool) -> np.ndarray:
    """[wording, word]: whether it is placed rightly. The families are fixed, and all else is sampled."""
    labels, unseen = structure.family_labels()
    wordings = plans.planned("concepts").settings_as(design.Settings).wordings
    means = structure.family_means(np.random.default_rng(0))[labels]
    strengths = strength * rng.lognormal(0, WORDING_SPREAD, (wordings, 1, 1))
    points = (strengths * means + noise.trials(rng, wordings, *means.shape)) * noise.SPREADS
    points[:, unseen] = ((strength * means + rng.normal(size=means.shape)) * noise.SPREADS)[unseen]
    guesses = [
        analyse.guesses(in_wording, unseen, labels[None, ~unseen], portable)[0] for in_wording in points
    ]
    return guesses == labels[unseen == portable]


@cache
def _accuracies(portable: bool) -> np.ndarray:
    """[strength]: the true accuracy at each of STRENGTHS."""
    rng = np.random.default_rng(0)
    return np.array([np.mean([placed(rng, strength, portable) for _ in range(40)]) for strength in STRENGTHS])


def accuracy(rng: np.random.Generator, truth: float, portable: bool) -> Measurement:
    """The families are as strong as it takes for this accuracy."""
    strength = np.interp(truth, _accuracies(portable), STRENGTHS)
    return Measurement({"accuracy": analyse.share_right(placed(rng, strength, portable))}, BEATEN)


CASES = [
    Planted("concepts.readable", "accuracy", partial(accuracy, portable=False), effect=0.86, costly=True),
    Planted("concepts.portable", "accuracy", partial(accuracy, portable=True), effect=0.87, costly=True),
]
