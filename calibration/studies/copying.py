"""The claims of copying, on a full run's sequences, windows and random sets."""

import numpy as np
import xarray as xr

from calibration import noise, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.maths.nulls import Control
from caseback.studies.copying import analyse
from caseback.studies.copying.design import Settings

BLOCKS, HEADS = 4, 4
SETTINGS = plans.planned("copying").settings_as(Settings)
BEATEN = dict.fromkeys(("sets", "sequences"), Control(0, 0))


def in_context(rng: np.random.Generator, truth: float) -> Measurement:
    """The ratio is skewed, and scatters by a third of its mean."""
    losses = np.full((SETTINGS.sequences, 2, 1), 13.0)
    losses[:, 1] *= truth * (1 + noise.skewed(rng, SETTINGS.sequences, 1) / 3)
    return analyse.in_context(xr.Dataset({"token_loss": (("sequence", "pass", "offset"), losses)}))


def two_step(rng: np.random.Generator, previous: float = 0.9, induction: float = 0.9) -> Measurement:
    """All the heads of a block are alike, so a score that leaned on the choice of the best would pass."""
    scores = {}
    for name, block, mean in (("previous_token", 1, previous), ("induction", 2, induction)):
        for suffix, dim, count in (
            ("_choosing", "chooser", SETTINGS.choosing),
            ("", "sequence", SETTINGS.sequences),
        ):
            values = np.zeros((count, BLOCKS, HEADS))
            values[:, block] = mean - 0.05 * noise.skewed(rng, count, HEADS)
            scores[name + suffix] = (dim, "block", "head"), values
    read = xr.Dataset(scores, {"block": range(BLOCKS), "head": range(HEADS)})
    return analyse.two_step(read, plans.claim("copying.two_step").criteria["induction"])


def specialists(rng: np.random.Generator, truth: float) -> Measurement:
    """Each random set has a cost of its own, each window adds to both, and each cost scatters by itself."""
    windows = SETTINGS.windows
    sets, shared = np.arange(windows) % SETTINGS.random_sets, 0.09 + 0.03 * noise.skewed(rng, windows)
    top, random = shared + 0.03 * noise.skewed(rng, 2, windows)
    captured = {
        "text_top": ("window", top + truth),
        "text_random": ("window", random + 0.04 * noise.skewed(rng, windows)[sets]),
        "text_baseline": ("window", np.zeros(windows)),
        "text_set": ("window", sets),
        "member": range(4),
    }
    return analyse.specialists(xr.Dataset(captured), BEATEN)


CASES = [
    Planted("copying.in_context", "ratio", in_context, effect=0.016),
    Planted("copying.two_step", "previous", lambda rng, truth: two_step(rng, previous=truth), 0.8),
    Planted("copying.two_step", "induction", lambda rng, truth: two_step(rng, induction=truth), 0.8),
    Planted("copying.specialists", "excess", specialists, effect=-0.044),
]
