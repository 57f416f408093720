"""The lens's claims, on the built-in wordings. A simulated model answers about half of the prompts."""

from functools import cache

import numpy as np
from scipy import stats

from calibration import noise, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.studies.lens import analyse, design

DEPTHS = 31
ANSWERED = 0.5


@cache
def _wordings() -> np.ndarray:
    return np.unique([item.wording for item in design.items(plans.planned("lens"))], return_inverse=True)[1]


def answered(rng: np.random.Generator) -> np.ndarray:
    """[answered prompt]: its wording. The prompts of one wording are mostly answered alike."""
    return _wordings()[by_wording(rng, _wordings()) < stats.norm.ppf(ANSWERED)]


def by_wording(rng: np.random.Generator, wordings: np.ndarray, *shape: int) -> np.ndarray:
    """[prompt, *shape], of variance 1, most of which comes from the prompts' `wordings`."""
    shared = rng.normal(size=(wordings.max() + 1, *shape))[wordings]
    return noise.mixed(shared, rng.normal(size=shared.shape), noise.ENTITY_CORRELATION)


def placeholder(rng: np.random.Generator, effect: float, rest: float = 0, in_text: float = 0) -> Measurement:
    """A placeholder leads in `effect` of the prompts at one depth, and in `rest` of them at the others.

    On ordinary text its rate is `in_text`, and differs between windows.
    """
    settings, wordings = plans.planned("lens").settings_as(design.Settings), answered(rng)
    rates = np.full(DEPTHS, float(rest))
    rates[DEPTHS // 2] = effect or rest
    blank = noise.through_depth(by_wording(rng, wordings, DEPTHS), axis=1) < stats.norm.ppf(rates)
    windows = settings.text_positions // settings.window
    by_position = np.repeat(in_text * rng.gamma(2, 1 / 2, windows), settings.window)
    leads = analyse.Leads(blank, np.tile(rng.random(len(by_position)) < by_position, (DEPTHS, 1)).T, windows)
    return analyse.placeholder(leads, leads, wordings, rng)


def ratio(rng: np.random.Generator, truth: float) -> Measurement:
    """A placeholder leads in every prompt, so its rate on ordinary text decides."""
    return placeholder(rng, 1, in_text=1 / truth)


def sudden(rng: np.random.Generator, truth: float) -> Measurement:
    """Climbs take a whole number of blocks, and scatter by one block about their median."""
    wordings = answered(rng)
    blocks = np.rint(truth + by_wording(rng, wordings)).clip(0)
    after_start = np.arange(DEPTHS) - DEPTHS // 2
    probabilities = np.where(after_start >= blocks[:, None], 1, 0.5) * (after_start >= 0)
    return Measurement({"blocks": analyse.sudden(probabilities, wordings, plans.claim("lens.sudden"))})


CASES = [
    # At the threshold every depth is alike, so a share that leaned on the choice of the best would pass.
    Planted("lens.placeholder", "share", lambda rng, truth: placeholder(rng, truth, rest=0.5), effect=0.99),
    Planted("lens.placeholder", "ratio", ratio, effect=156),
    Planted("lens.sudden", "blocks", sudden, effect=1.5, edge=3),
]
