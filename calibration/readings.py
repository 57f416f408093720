"""Simulated readings of the lens and the stream, measured by those studies' analyses."""

import numpy as np
from scipy import stats

from calibration import noise
from caseback.claims.findings import Measurement
from caseback.maths import spectra
from caseback.maths.intervals import Estimate
from caseback.studies.lens import analyse as lens

DEPTHS = 31
VARIANCES = 1 / np.arange(1, 129) ** 1.5  # 99% of this takes a little over half of the directions
WINDOW = 32


def placeholder(rng: np.random.Generator, effect: float, answered: int, rest: float = 0) -> Measurement:
    """A placeholder leads in `effect` of the prompts at one depth, and in `rest` of them at the others."""
    rates = np.full(DEPTHS, float(rest))
    rates[DEPTHS // 2] = effect or rest
    blank = noise.through_depth(rng.normal(size=(answered, DEPTHS)), axis=1) < stats.norm.ppf(rates)
    return lens._placeholder(blank, np.zeros((192, DEPTHS), dtype=bool))


def width(rng: np.random.Generator, per_dimension: int) -> Estimate:
    """From this many tokens for each dimension. A tenth of a token's variance is its window's."""
    covariance, size = spectra.Covariance(len(VARIANCES)), len(VARIANCES)
    for _ in range(per_dimension * size // WINDOW):
        tokens = noise.mixed(rng.normal(size=size), rng.normal(size=(WINDOW, size)), 0.1)
        covariance.add(tokens * np.sqrt(VARIANCES))
    return spectra.share_needed(covariance.spectrum(), np.stack([covariance.spectrum(h) for h in (0, 1)]))
