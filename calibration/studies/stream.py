"""The stream's claims, on a full run's windows, of which those in one passage are alike."""

import math

import numpy as np
import xarray as xr

from calibration import noise, plans
from calibration.cases import Planted
from calibration.studies import lens
from caseback.claims.findings import Measurement
from caseback.maths import spectra
from caseback.studies.stream import analyse
from caseback.studies.stream.design import Settings

BLOCKS = 6
PASSAGE = 3  # windows, so that passages straddle the stretches
PASSAGE_SHARE = 0.5  # of a window's variance
WIDTH, WINDOW, TOKENS_PER_DIMENSION = 64, 16, 15  # A full run gives a width of 2,048 about as many.


def by_window(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """[window, *shape], skewed, with mean 0 and variance 1."""
    settings = plans.planned("stream").settings_as(Settings)
    count = math.ceil(settings.tokens / (settings.window - 1))
    passages = noise.skewed(rng, count, *shape)[np.arange(count) // PASSAGE]
    return noise.mixed(passages, noise.skewed(rng, count, *shape), PASSAGE_SHARE)


def readings(
    answers: np.ndarray | None = None, wordings: np.ndarray | None = None, **read: np.ndarray
) -> analyse.Readings:
    """A capture of these variables, each [window, block] or [window, depth]."""
    axes = {BLOCKS: "block", BLOCKS + 1: "depth"}
    captured = xr.Dataset(
        {name: (("window", axes[values.shape[1]]), values) for name, values in read.items()},
        {"block": range(BLOCKS)},
    )
    return analyse.Readings(captured, analyse.stretches(captured.sizes["window"]), answers, wordings)


def first_block(rng: np.random.Generator, truth: float) -> Measurement:
    """Every block's cosine scatters about `truth`."""
    return analyse.first_block(readings(cosine=truth + 0.05 * by_window(rng, BLOCKS)))


def last_block(rng: np.random.Generator, margin: float = 0.3, rise: float = 1.2) -> Measurement:
    """The middle blocks are all alike, so a margin that leaned on the lowest would be too small."""
    cosine, entropy = 0.85 + 0.05 * by_window(rng, BLOCKS), 3 + by_window(rng, BLOCKS + 1)
    cosine[:, -1] -= margin
    entropy[:, -1] += rise
    return analyse.last_block(readings(cosine=cosine, entropy=entropy), rng)


def editor(rng: np.random.Generator, kept: float = 0.08, change: float = -0.4) -> Measurement:
    """The change in an answer's probability depends mostly on its wording."""
    wordings, norms = lens.answered(rng), np.ones_like(by_window(rng, BLOCKS + 1))
    norms[:, -1] = kept * (1 + 0.2 * by_window(rng))
    answers = np.full((len(wordings), 2), 0.6)
    answers[:, 1] += change + 0.2 * lens.by_wording(rng, wordings)
    return analyse.editor(readings(answers, wordings, first_norm=norms))


def anchor(rng: np.random.Generator, truth: float) -> Measurement:
    """The ratio is the same at every depth of a window, and as often above `truth` as below."""
    ratios = truth * np.exp(0.2 * (by_window(rng, 1) - by_window(rng, 1))) * np.ones(BLOCKS + 1)
    return analyse.anchor(readings(first_norm=ratios, norm=np.ones_like(ratios)), 3)


def sink(rng: np.random.Generator, truth: float) -> Measurement:
    """Every block is anchored."""
    weights = truth + 0.05 * by_window(rng, BLOCKS)
    return analyse.sink(readings(sink=weights), np.ones(BLOCKS + 1, dtype=bool))


def width(rng: np.random.Generator, truth: float) -> Measurement:
    """Variances fall off geometrically, so that this share of the directions holds 99% of their sum."""
    spectra_by_decay = np.linspace(0.5, 1, 500)[:, None] ** np.arange(WIDTH)
    fitting = spectra.directions_needed(spectra_by_decay) == round(truth * WIDTH)
    spreads = np.sqrt(spectra_by_decay[rng.choice(np.flatnonzero(fitting))])
    covariance, windows = spectra.Covariance(WIDTH), TOKENS_PER_DIMENSION * WIDTH // WINDOW
    for _ in range(windows):
        covariance.add(noise.mixed(rng.normal(size=WIDTH), rng.normal(size=(WINDOW, WIDTH)), 0.1) * spreads)
    variance = covariance.spectrum()[None]
    captured = {
        "tokens": ("window", np.full(windows, WINDOW)),
        "variance": (("depth", "width"), variance),
        "directions": ("depth", spectra.directions_needed(variance)),
        "half_variance": (("half", "width"), [covariance.spectrum(half) for half in (0, 1)]),
    }
    return analyse.width(xr.Dataset(captured, attrs={"narrowest_depth": 0}))


CASES = [
    Planted("stream.first_block", "cosine", first_block, effect=0.055),
    Planted("stream.last_block", "margin", lambda rng, truth: last_block(rng, margin=truth), effect=0.3),
    Planted("stream.last_block", "rise", lambda rng, truth: last_block(rng, rise=truth), effect=1.24),
    Planted("stream.editor", "kept", lambda rng, truth: editor(rng, kept=truth), effect=0.08),
    Planted("stream.editor", "change", lambda rng, truth: editor(rng, change=truth), effect=-0.4),
    Planted("stream.anchor", "ratio", anchor, effect=464),
    Planted("stream.sink", "weight", sink, effect=0.39),
    Planted("stream.width", "share", width, effect=0.83, edge=0.5 - 1 / WIDTH),
]
