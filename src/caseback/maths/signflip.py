"""The paired sign-flip test."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from caseback.maths.nulls import MOST_RELABELINGS, Control, against_relabelings


def against_sign_flips(differences: ArrayLike, rng: np.random.Generator) -> Control:
    """Whether `differences` [entity], each an effect less its control, are above zero on average.

    All the flips are tried if there are few enough, so n entities give p ≥ 2⁻ⁿ, and 0.05 takes five.
    `null` is the mean flipped difference, near zero; a caller may prefer to show the control's own value.
    """
    sample = np.asarray(differences, dtype=float)
    count = len(sample)
    if 2**count <= MOST_RELABELINGS:
        signs = np.array(list(product((1, -1), repeat=count)))
    else:
        signs = np.vstack([np.ones(count), rng.choice((1, -1), (MOST_RELABELINGS, count))])
    return against_relabelings(signs @ sample / count)
