"""The claim of steering, with a direction made afresh from sampled sentences in each run."""

import numpy as np

from calibration import noise, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.maths.nulls import Control
from caseback.studies.steering import analyse, design

BEATEN = dict.fromkeys(("random", "shuffled"), Control(0, 0))
SENTENCES, PROMPTS = 3, 2  # how much each adds to the spread of a slope


def slope(rng: np.random.Generator, truth: float) -> Measurement:
    """A state here is one number: how far it moves the log-odds. Each prompt adds a slope of its own."""
    contrast = design.checked(plans.planned("steering").stimuli)["sentiment"]
    positive = len(contrast.positive)
    states = SENTENCES * noise.skewed(rng, positive + len(contrast.negative), 1)
    states[:positive] += truth
    by_prompt = PROMPTS * noise.skewed(rng, len(contrast.prompts), 1)
    whole = by_prompt[:, 0] + states[:positive].mean() - states[positive:].mean()
    left_out = by_prompt + design.left_out_directions(states, positive).T
    return Measurement({"slope": analyse.mean_slope(whole, left_out)}, BEATEN)


CASES = [Planted("steering.sentiment", "slope", slope, effect=11)]
