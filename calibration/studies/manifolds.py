"""The number line's R², where carriers differ in how far they blur it and the best depth is reported."""

from functools import cache

import numpy as np
import xarray as xr

from calibration import noise, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.maths import probes
from caseback.maths.nulls import Control
from caseback.studies.manifolds import analyse, design

BEATEN = dict.fromkeys(("relabelings", "twin"), Control(0, 0))
DEPTHS, WIDTH = 4, 8
CARRIER_SPREAD = 0.3  # of the logarithm of a carrier's blur
BLURS = np.array([1.4, 1.1, 0.9, 0.8, 0.7, 0.6, 0.4, 0.1])
VALUES = np.arange(design.BASE**2)
RIDGE = plans.claim("manifolds.numbers").parameters["ridge"]


def captured(rng: np.random.Generator, blur: float, depths: int) -> xr.Dataset:
    """Every depth holds the same line, so that the best of them is best by luck."""
    carriers = len(plans.planned("manifolds").stimuli[design.NUMBERS]["carriers"])
    blurs = blur * rng.lognormal(0, CARRIER_SPREAD, (carriers, 1, 1, 1))
    states = blurs * noise.through_depth(rng.normal(size=(carriers, len(VALUES), depths, WIDTH)), axis=2)
    states[..., 0] += (VALUES / VALUES.std())[:, None]
    return design.stored(design.NUMBERS, states)


def by_depth(states: xr.Dataset) -> np.ndarray:
    """[depth]: R² with whole decades held out."""
    layouts = design.layouts(design.NUMBERS, states).values()
    read = [probes.held_out_predictions(*layout, VALUES // design.BASE, VALUES, RIDGE) for layout in layouts]
    return probes.r_squared(np.array(read), VALUES)


@cache
def _true_scores() -> np.ndarray:
    """[blur]: the mean R² of one depth, at each of BLURS. The same draws serve each, so that it is smooth."""
    return np.array(
        [
            np.mean([by_depth(captured(np.random.default_rng(seed), blur, 1)) for seed in range(60)])
            for blur in BLURS
        ]
    )


def numbers(rng: np.random.Generator, truth: float) -> Measurement:
    """The line is as blurred as it takes for this R²."""
    states = captured(rng, np.interp(truth, _true_scores(), BLURS), DEPTHS)
    return Measurement({"r2": analyse.number_line(states, int(by_depth(states).argmax()), RIDGE)}, BEATEN)


CASES = [Planted("manifolds.numbers", "r2", numbers, effect=0.99, costly=True)]
