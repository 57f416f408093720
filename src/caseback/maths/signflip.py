"""The paired sign-flip test."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from caseback.maths import intervals
from caseback.maths.nulls import MOST_RELABELINGS, Control, against_relabelings


def against_sign_flips(differences: ArrayLike, rng: np.random.Generator) -> Control:
    """Whether `differences` [entity], each an effect less its control, are above zero on average.

    All the flips are tried if there are few enough, so n entities give p ≥ 2⁻ⁿ, and 0.05 takes five.
    `null` is the mean flipped difference, near zero; a caller may prefer to show the control's own value.

    Flips are exact only for symmetric differences. Many small gains beside a few large losses pass too
    often, so the mean's one-sided 95% bound, which allows for skewness, must be above zero too.
    """
    sample = np.asarray(differences, dtype=float)
    count = len(sample)
    if 2**count <= MOST_RELABELINGS:
        signs = np.array(list(product((1, -1), repeat=count)))
    else:
        signs = np.vstack([np.ones(count), rng.choice((1, -1), (MOST_RELABELINGS, count))])
    bounds = intervals.mean(sample, level=0.9).interval
    cleared = bounds is not None and bounds[0] > 0
    return replace(against_relabelings(signs @ sample / count), cleared=cleared, items=count)


def against_paired(
    values: ArrayLike, control_values: ArrayLike, rng: np.random.Generator, smaller: bool = False
) -> Control:
    """Whether `values` [item] are larger than the same items' `control_values`, or `smaller`.

    `null` is the control's mean, in the unit of the values.
    """
    observed, control = np.asarray(values, dtype=float), np.asarray(control_values, dtype=float)
    test = against_sign_flips(control - observed if smaller else observed - control, rng)
    return replace(test, null=float(control.mean()))
