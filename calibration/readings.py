"""Simulated readings of the stream's width."""

import numpy as np
import xarray as xr

from calibration import noise
from caseback.maths import spectra
from caseback.maths.intervals import Estimate

VARIANCES = 1 / np.arange(1, 129) ** 1.5  # 99% of this takes a little over half of the directions
WINDOW = 32
ANCHOR_LENGTH = 40  # times a typical state's


def captured(
    rng: np.random.Generator, variances: np.ndarray, windows: int, window: int, anchors: float = 0
) -> xr.Dataset:
    """What the study captures of depths with these `variances` [depth, width]. All of them are judged.

    A tenth of a token's variance is its window's. This share of `anchors` is far longer, along one direction.
    """
    (depths, size), held = variances.shape, [spectra.Covariance(len(row)) for row in variances]
    counts = np.zeros((windows, depths), dtype=int)
    for count in counts:
        shared, single = rng.normal(size=(depths, 1, size)), rng.normal(size=(depths, window, size))
        states = noise.mixed(shared, single, 0.1) * np.sqrt(variances[:, None])
        states[:, rng.random(window) < anchors, -1] += ANCHOR_LENGTH * np.sqrt(
            variances.sum(1, keepdims=True)
        )
        for depth, covariance in enumerate(held):
            covariance.add(kept := spectra.without_anchors(states[depth]))
            count[depth] = window - len(kept)
    variance = np.array([covariance.spectrum() for covariance in held])
    narrowest = int(spectra.directions_needed(variance).argmin())
    variables = {
        "tokens": ("window", np.full(windows, window)),
        "anchors": (("window", "depth"), counts),
        "variance": (("depth", "width"), variance),
        "directions": ("depth", spectra.directions_needed(variance)),
        "participation": ("depth", spectra.participation_ratio(variance)),
        "half_variance": (("half", "width"), [held[narrowest].spectrum(half) for half in (0, 1)]),
    }
    return xr.Dataset(variables, attrs={"narrowest_depth": narrowest})


def spread(
    rng: np.random.Generator, width: int, decay: float, windows: int, window: int = 127, anchors: float = 0
) -> xr.Dataset:
    """The same of one depth, whose variance falls by `decay` from each direction to the next."""
    return captured(rng, decay ** np.arange(width)[None], windows, window, anchors)


def width(rng: np.random.Generator, per_dimension: float) -> Estimate:
    """The share of the directions, from this many tokens for each dimension."""
    read = captured(rng, VARIANCES[None], int(per_dimension * len(VARIANCES)) // WINDOW, WINDOW)
    return spectra.share_needed(read.variance.values[0], read.half_variance.values, int(read.tokens.sum()))
