"""Looking at every depth, and paying for it with the null of the maximum over them.

`scores` are [relabeling, depth], with the true order first. Each relabeling is shared by every depth, so
the null keeps the correlation between depths.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from caseback.maths.nulls import Control, against_draws, discounted, margin

# An increasing function on whose values scores are standardised, and its inverse.
Scale = tuple[Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray], np.ndarray]]
PLAIN: Scale = np.asarray, np.asarray
# R² stops at 1 and has no floor, so its null's long lower tail can put the bar above any possible score.
LOG_ERROR: Scale = (lambda r2: -np.log(np.maximum(1 - r2, 1e-12)), lambda logged: 1 - np.exp(-logged))
# As `nulls.SEED_SPREAD`. It is less here, since a twin that shows an order is also met at its best depth.
SEED_SPREAD = 1.1


@dataclass(frozen=True)
class Scan:
    """The depth that a scan chose, and how every depth fared."""

    chosen: int  # an index of the depths
    controls: dict[str, Control]  # "relabelings" and "twin", at that depth
    ordered: np.ndarray  # [depth]: whether the relabelings are beaten there
    holds: np.ndarray  # [depth]: whether the twin is too
    bar: np.ndarray  # [depth]: the score that it takes to beat the relabelings
    twin_bar: np.ndarray  # [depth]: and the twin


def against_maximum(scores: np.ndarray) -> list[Control]:
    """A test for each depth. Under the null, the chance that any of them has p ≤ α is at most α."""
    standard = _standardised(scores)
    maxima = standard[1:].max(1)
    return [
        Control(float(null), against_draws(observed, maxima).p)
        for observed, null in zip(standard[0], scores[1:].mean(0), strict=True)
    ]


def scan(
    scores: np.ndarray, twin_scores: np.ndarray, alpha: float, scale: Scale = PLAIN, shared: bool = True
) -> Scan:
    """Chooses the best score among the depths that beat both controls, or failing that the relabelings.

    Every depth's tests have paid for the scan, so the choice costs nothing more. Unless the items have
    tokens that are `shared`, an untrained model's score is one more relabeling's. The relabelings then stand
    for every twin at once, and of this one the model need only be ahead.
    """
    forward, back = scale
    trained, twin = forward(scores), forward(twin_scores)
    p = _p_values(trained)
    twin_p, cleared, twin_bar = _lead(trained, twin, alpha) if shared else (p, trained[0] > twin[0], twin[0])
    ordered = p <= alpha
    holds = ordered & (twin_p <= alpha) & cleared
    chosen = int(np.lexsort((scores[0], ordered, holds))[-1])
    controls = {
        "relabelings": Control(float(scores[1:, chosen].mean()), float(p[chosen])),
        "twin": Control(float(twin_scores[0, chosen]), float(twin_p[chosen]), bool(cleared[chosen])),
    }
    return Scan(chosen, controls, ordered, holds, back(_bar(trained, alpha)), back(twin_bar))


def _lead(trained: np.ndarray, twin: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each [depth]: the p of the lead over the twin, whether it clears the margin, and the score for both."""
    leads = discounted(trained - twin, SEED_SPREAD)
    # Where tokens alone make an order, luck decides at which depths it shows. So the twin's best counts.
    rival = np.maximum(twin[0], twin[0, _p_values(twin) <= alpha].max(initial=-np.inf)) + margin(trained)
    centre = leads[1:].mean(0)
    needed = centre + SEED_SPREAD * (_bar(leads, alpha) - centre)
    return _p_values(leads), trained[0] > rival, np.maximum(twin[0] + needed, rival)


def _p_values(scores: np.ndarray) -> np.ndarray:
    return np.array([test.p for test in against_maximum(scores)])


def _bar(scores: np.ndarray, alpha: float) -> np.ndarray:
    """[depth]: what the true order's score must exceed in `against_maximum`, or NaN if no p can reach α."""
    maxima = np.sort(_standardised(scores)[1:].max(1))
    allowed = int(alpha * len(scores))  # the relabelings that may do as well, counting the true order
    return scores.mean(0) + scores.std(0) * (maxima[-allowed] if allowed else np.nan)


def _standardised(scores: np.ndarray) -> np.ndarray:
    """The true order counts in the mean and the spread like any other, which keeps the test exact."""
    spread = scores.std(0)
    # Where every order scores alike, what is left is rounding.
    return (scores - scores.mean(0)) / np.where(spread > 1e-6, spread, np.inf)
