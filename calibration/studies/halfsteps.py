"""Simulated full runs of `halfsteps`, in which every half step passes the gate."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from calibration import hands, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.maths import intervals
from caseback.maths.between import MIDDLE
from caseback.maths.nulls import Control
from caseback.studies.halfsteps import analyse, design

PLACE_SCATTER = 0.15  # of the way from one neighbour to the other


def median(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the median place.

    At its threshold only half can be in the middle, so that criterion and its control are taken as met.
    """
    measured = _measured(truth + PLACE_SCATTER * hands.scatter(rng, _half_steps()), rng)
    estimates = {**measured.estimates, "middle": intervals.exact(1)}
    return replace(measured, estimates=estimates, controls={"even": Control(null=0.5, p=0.001)})


def middle(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share in the middle half. The others snap to either neighbour."""
    table = _half_steps()
    inside, snapped = rng.uniform(*MIDDLE, len(table)), rng.integers(2, size=len(table))
    return _measured(np.where(hands.successes(rng, table, truth), inside, snapped), rng)


@cache
def _half_steps() -> pd.DataFrame:
    return design.lines(plans.planned("halfsteps")).query("cycle == 'days' and role == 'half'")


def _measured(places: np.ndarray, rng: np.random.Generator) -> Measurement:
    return analyse.measure(_half_steps().assign(place=places), hands.DAYS, rng)


CASES = [
    Planted("halfsteps.days", "median", median, effect=0.56, costly=True),
    Planted("halfsteps.days", "middle", middle, effect=0.85, costly=True),
]
