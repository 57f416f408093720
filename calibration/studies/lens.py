"""The lens's claims, on the built-in wordings. A simulated model answers about half of the prompts."""

from functools import cache, partial

import numpy as np
import xarray as xr
from scipy import stats

from calibration import noise, plans
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.studies.lens import analyse, design, placeholders

DEPTHS = 31
ANSWERED = 0.5
ANSWERED_IN_A_KIND = 8, 24  # from the gate to all of its wordings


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
    """A token leads in `effect` of a kind's prompts at one depth, and in `rest` of them at the others.

    Otherwise one of many tokens leads. Its rate on ordinary text is `in_text`, and differs between windows.
    """
    settings = plans.planned("lens").settings_as(design.Settings)
    wordings = np.arange(rng.integers(*ANSWERED_IN_A_KIND, endpoint=True))
    rates = np.full(DEPTHS, float(rest))
    rates[DEPTHS // 2] = effect or rest
    leads = noise.through_depth(by_wording(rng, wordings, DEPTHS), axis=1) < stats.norm.ppf(rates)
    windows = settings.text_positions // settings.window
    by_position = np.repeat(in_text * rng.gamma(2, 1 / 2, windows), settings.window)
    tops = placeholders.Tops(
        prompts=np.where(leads, 1, rng.integers(2, 100, leads.shape)),
        probabilities=rng.random(leads.shape),
        barred=np.zeros_like(leads),
        wordings=wordings,
        endings=np.zeros(leads.shape, dtype=int),
        text=np.tile(rng.random(len(by_position)) < by_position, (DEPTHS, 1)).T.astype(int),
        windows=windows,
    )
    return placeholders.measured(tops, placeholders.search(tops, 0, rng))


def ratio(rng: np.random.Generator, truth: float) -> Measurement:
    """A placeholder leads in every prompt, so its rate on ordinary text decides."""
    return placeholder(rng, 1, in_text=1 / truth)


def sudden(rng: np.random.Generator, truth: float, steady: float = 8) -> Measurement:
    """Climbs take a whole number of blocks, and scatter by one block about their median."""
    wordings, after_start = answered(rng), np.arange(DEPTHS) - DEPTHS // 2

    def rising(median: float) -> tuple:
        blocks = np.rint(median + by_wording(rng, wordings)).clip(0)
        return ("prompt", "depth"), np.where(after_start >= blocks[:, None], 1, 0.5) * (after_start >= 0)

    read = {"answer_prob": rising(truth), "steady_prob": rising(steady)}
    read |= {"wording": ("prompt", wordings), "kind": ("prompt", 0 * wordings)}
    return analyse.sudden(xr.Dataset(read), plans.claim("lens.sudden"), rng)


PLACEHOLDER = "lens.placeholder.capitals"
CASES = [
    # At the threshold every depth is alike, so a share that leaned on the choice of the best would pass.
    Planted(PLACEHOLDER, "share", lambda rng, truth: placeholder(rng, truth, rest=0.5), effect=0.99),
    # The search may miss the one depth that is at the threshold, and so refute the claim.
    Planted(PLACEHOLDER, "share", partial(placeholder, rest=0.25), effect=0.99, variant="at one depth"),
    Planted(PLACEHOLDER, "ratio", ratio, effect=156),
    Planted("lens.sudden", "blocks", sudden, effect=1.5, edge=3),
    Planted("lens.sudden", "lead", lambda rng, truth: sudden(rng, 1, steady=1 + truth), effect=1),
]
