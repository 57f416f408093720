"""Simulated readings of the stream's width."""

import numpy as np

from calibration import noise
from caseback.maths import spectra
from caseback.maths.intervals import Estimate

VARIANCES = 1 / np.arange(1, 129) ** 1.5  # 99% of this takes a little over half of the directions
WINDOW = 32


def width(rng: np.random.Generator, per_dimension: int) -> Estimate:
    """From this many tokens for each dimension. A tenth of a token's variance is its window's."""
    covariance, size = spectra.Covariance(len(VARIANCES)), len(VARIANCES)
    for _ in range(per_dimension * size // WINDOW):
        tokens = noise.mixed(rng.normal(size=size), rng.normal(size=(WINDOW, size)), 0.1)
        covariance.add(tokens * np.sqrt(VARIANCES))
    return spectra.share_needed(covariance.spectrum(), np.stack([covariance.spectrum(h) for h in (0, 1)]))
