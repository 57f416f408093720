"""Simulated full runs of `halfsteps`, in which every half step passes the gate.

The whole steps alone choose the depth, so no choice among these values is left to simulate.
"""

from dataclasses import replace
from functools import cache, partial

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
DAYS_IN_THE_MIDDLE = 0.23  # as in the source report


def median(share: str, rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the median place, or lead.

    At its threshold only half can be in the middle, so that `share` and the control are taken as met.
    """
    measured = _measured(share, truth + PLACE_SCATTER * hands.scatter(rng, _half_steps("days")), rng)
    estimates = {**measured.estimates, share: intervals.exact(1)}
    return replace(
        measured, estimates=estimates, controls=dict.fromkeys(measured.controls, Control(0.5, 0.001))
    )


def middle(share: str, rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is the share in the middle half."""
    return _measured(share, _places("days", truth, rng), rng)


def contrast(rng: np.random.Generator, truth: float) -> Measurement:
    """`truth` is how much more of the hours than of the days are in the middle half."""
    shares = zip(design.CONTRASTED, (DAYS_IN_THE_MIDDLE + truth, DAYS_IN_THE_MIDDLE), strict=True)
    counted = [_half_steps(name).assign(place=_places(name, share, rng)) for name, share in shares]
    return analyse.measure_contrast(counted, [one.groupby("set").size().max() for one in counted], rng)


@cache
def _half_steps(name: str) -> pd.DataFrame:
    lines = design.lines(plans.planned("halfsteps"))
    return lines[(lines.cycle == name) & (lines.role == "half")]


def _places(name: str, share: float, rng: np.random.Generator) -> np.ndarray:
    """Those that are not in the middle snap to either neighbour."""
    table = _half_steps(name)
    inside, snapped = rng.uniform(*MIDDLE, len(table)), rng.integers(2, size=len(table))
    return np.where(hands.successes(rng, table, share), inside, snapped)


def _measured(share: str, values: np.ndarray, rng: np.random.Generator) -> Measurement:
    if share == "middle":
        return analyse.measure(_half_steps("days").assign(place=values), hands.DAYS, rng)
    return analyse.measure_quarters(_half_steps("days").assign(quarter=0, **{"three quarters": values}), rng)


CASES = [
    Planted("halfsteps.days", "median", partial(median, "middle"), effect=0.56, costly=True),
    Planted("halfsteps.days", "middle", partial(middle, "middle"), effect=0.85, costly=True),
    Planted("halfsteps.quarters.days", "lead", partial(median, "graded"), effect=0.5, costly=True),
    Planted("halfsteps.quarters.days", "graded", partial(middle, "graded"), effect=0.85, costly=True),
    Planted("halfsteps.contrast", "difference", contrast, effect=0.5, costly=True),
]
