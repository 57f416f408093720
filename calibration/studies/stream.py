"""The stream's claims, on a full run's windows, of which those in one passage are alike."""

from functools import partial

import numpy as np
import xarray as xr

from calibration import noise, plans
from calibration.cases import Planted
from calibration.readings import captured
from calibration.studies import lens
from caseback.claims.findings import Measurement
from caseback.maths import spectra
from caseback.studies.stream import analyse
from caseback.studies.stream.design import Settings

BLOCKS = 6
PASSAGE = 3  # windows, so that passages straddle the stretches
PASSAGE_SHARE = 0.5  # of a window's variance
WIDTH, WINDOW = 64, 16


def by_window(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """[window, *shape], skewed, with mean 0 and variance 1."""
    count = plans.planned("stream").settings_as(Settings).windows
    passages = noise.skewed(rng, count, *shape)[np.arange(count) // PASSAGE]
    return noise.mixed(passages, noise.skewed(rng, count, *shape), PASSAGE_SHARE)


def readings(**read: np.ndarray) -> analyse.Readings:
    """A capture of these variables, each [window, block] or [window, depth]."""
    axes = {BLOCKS: "block", BLOCKS + 1: "depth"}
    capture = xr.Dataset(
        {name: (("window", axes[values.shape[1]]), values) for name, values in read.items()},
        {"block": range(BLOCKS)},
    )
    return analyse.Readings(capture, analyse.stretches(capture.sizes["window"]))


def first_block(rng: np.random.Generator, truth: float) -> Measurement:
    """Every block's cosine scatters about `truth`."""
    return analyse.first_block(readings(cosine=truth + 0.05 * by_window(rng, BLOCKS)))


def last_block(rng: np.random.Generator, margin: float = 0.3, rise: float = 1.2) -> Measurement:
    """The middle blocks are all alike, so a margin that leaned on the lowest would be too small."""
    cosine, entropy = 0.85 + 0.05 * by_window(rng, BLOCKS), 3 + by_window(rng, BLOCKS + 1)
    cosine[:, -1] -= margin
    entropy[:, -1] += rise
    return analyse.last_block(readings(cosine=cosine, entropy=entropy), rng)


def edited_norm(rng: np.random.Generator, truth: float) -> Measurement:
    """The share that is kept scatters by a fifth of its mean."""
    norms = np.ones_like(by_window(rng, BLOCKS + 1))
    norms[:, -1] = truth * (1 + 0.2 * by_window(rng))
    return analyse.edited_norm(readings(first_norm=norms))


def edited_answers(rng: np.random.Generator, truth: float) -> Measurement:
    """The change in an answer's probability depends mostly on its wording."""
    wordings = lens.answered(rng)
    answers = np.full((len(wordings), 2), 0.6)
    answers[:, 1] += truth + 0.2 * lens.by_wording(rng, wordings)
    labels = {"wording": ("prompt", wordings), "kind": ("prompt", 0 * wordings)}
    return analyse.edited_answers(xr.Dataset({"answer_prob": (("prompt", "depth"), answers)} | labels))


def anchor(rng: np.random.Generator, truth: float) -> Measurement:
    """The ratio is the same at every depth of a window, and as often above `truth` as below."""
    ratios = truth * np.exp(0.2 * (by_window(rng, 1) - by_window(rng, 1))) * np.ones(BLOCKS + 1)
    return analyse.anchor(
        readings(first_norm=ratios, norm=np.ones_like(ratios)), np.ones(BLOCKS + 1, dtype=bool), 3
    )


def sink(rng: np.random.Generator, truth: float) -> Measurement:
    """Every block is anchored."""
    weights = truth + 0.05 * by_window(rng, BLOCKS)
    return analyse.sink(readings(sink=weights), np.ones(BLOCKS + 1, dtype=bool))


def width(rng: np.random.Generator, truth: float, per_dimension: float = 10.5) -> Measurement:
    """At every depth, variances fall off geometrically so that this share of the directions holds 99%.

    A full run has 10.5 tokens for each of 2,048 dimensions, and a quick one 1.5. One in 50 is an anchor.
    """
    spectra_by_decay = np.linspace(0.5, 1, 500)[:, None] ** np.arange(WIDTH)
    fitting = spectra.directions_needed(spectra_by_decay) == round(truth * WIDTH)
    variances = np.tile(spectra_by_decay[rng.choice(np.flatnonzero(fitting))], (3, 1))
    return analyse.width(captured(rng, variances, int(per_dimension * WIDTH) // WINDOW, WINDOW, anchors=0.02))


CASES = [
    Planted("stream.first_block", "cosine", first_block, effect=0.055),
    Planted("stream.last_block", "margin", lambda rng, truth: last_block(rng, margin=truth), effect=0.3),
    Planted("stream.last_block", "rise", lambda rng, truth: last_block(rng, rise=truth), effect=1.24),
    Planted("stream.editor.norm", "kept", edited_norm, effect=0.08),
    Planted("stream.editor.answers", "change", edited_answers, effect=-0.4),
    Planted("stream.anchor", "ratio", anchor, effect=464),
    Planted("stream.sink", "weight", sink, effect=0.39),
    Planted("stream.width", "share", width, effect=0.83, edge=0.5 - 1 / WIDTH, costly=True),
    Planted(
        "stream.width",
        "share",
        partial(width, per_dimension=1.5),
        0.92,
        0.5 - 1 / WIDTH,
        "from few tokens",
        True,
    ),
]
