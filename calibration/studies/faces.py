"""Simulated runs of `faces`, on values that lie between an open arc and a closed ring."""

from functools import cache

import numpy as np
from scipy import optimize

from calibration import clocks, noise, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.clocks.face import Face
from caseback.maths import closure
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control
from caseback.studies.faces import analyse

COUNT, WIDTH = 12, 64
SCATTER = 0.05  # of a wording's states, in each direction, on a circle of radius 1


def closes(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the ring's lead, without the noise of the wordings."""
    wordings = plans.planned("faces").settings["wordings"]
    states = _arc(_turn_for(truth)) + SCATTER * noise.skewed(rng, wordings, COUNT, WIDTH)
    face = Face(clocks.prompts(wordings, COUNT, 0), states.reshape(-1, 1, WIDTH))
    lead = analyse.over_wordings(Estimate(closure.lead(_distances(face.means[0]))), face, 0)
    controls = dict.fromkeys(plans.claim("faces.months").controls, Control(0, 0))
    return Measurement({"share": Estimate(1), "closure": lead}, controls)


def _arc(turn: float) -> np.ndarray:
    angles = 2 * np.pi * turn * np.arange(COUNT) / (COUNT - 1)
    return np.pad(np.column_stack([np.cos(angles), np.sin(angles)]), ((0, 0), (0, WIDTH - 2)))


def _distances(points: np.ndarray) -> np.ndarray:
    return ((points[:, None] - points) ** 2).sum(-1)


@cache
def _turn_for(lead: float) -> float:
    ends = closure.WIDEST_ARC, (COUNT - 1) / COUNT
    return optimize.brentq(lambda turn: closure.lead(_distances(_arc(turn))) - lead, *ends)


CASES = [Planted("faces.months", "closure", closes, effect=0.02, costly=True)]
