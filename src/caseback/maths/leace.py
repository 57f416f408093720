"""LEACE, or least-squares concept erasure (Belrose et al., 2023).

No linear classifier beats a constant if every class has the same mean. So the eraser is a projection that
cancels the differences of the means, and of all such projections it is the one that moves points least.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

_ROUNDING = 1e-6  # Means that differ by less than this share of the points' size differ by rounding alone.
_FLOOR = 1e-10  # of the mean variance. It makes a singular covariance solvable, as its pseudo-inverse would.


class Leace(NamedTuple):
    """A point x becomes `x - basis @ dual @ (x - mean)`."""

    mean: np.ndarray  # [width]
    basis: np.ndarray  # [width, rank]: the span of the differences of the classes' means
    dual: np.ndarray  # [rank, width]


def fit_leace(points: np.ndarray, labels: np.ndarray, ridge: float) -> Leace:
    """The eraser of `labels` [item], which count from 0, from `points` [item, width].

    Each variance is raised by the share `ridge`. A sample underrates the spread in some directions, and an
    eraser that trusted it would read other points along those, and move them far.
    """
    mean = points.mean(0, dtype=np.float64)
    centred = points - mean
    offsets = np.array([centred[labels == label].mean(0) for label in np.unique(labels)])
    _, sizes, axes = linalg.svd(offsets, full_matrices=False)
    basis = axes[:-1][sizes[:-1] > _ROUNDING * np.sqrt(np.square(points, dtype=np.float64).sum(1).mean())].T
    if not basis.size:
        return Leace(mean, basis, basis.T)
    covariance = centred.T @ centred / len(points)
    variances = covariance.diagonal()
    raised = covariance + np.diag(ridge * variances + _FLOOR * variances.mean())
    whitened = linalg.cho_solve(linalg.cho_factor(raised), basis)
    return Leace(mean, basis, linalg.solve(basis.T @ whitened, whitened.T))
