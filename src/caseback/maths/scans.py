"""Looking at every depth, and paying for it with the null of the maximum over them.

`scores` are [relabeling, depth], with the true order first. Each relabeling is shared by every depth, so
the null keeps the correlation between depths.
"""

from dataclasses import dataclass, replace

import numpy as np

from caseback.maths.nulls import Control, against_draws, against_twin


@dataclass(frozen=True)
class Scan:
    chosen: int  # an index of the depths
    controls: dict[str, Control]  # "relabelings" and "twin", at that depth
    holds: np.ndarray  # [depth]: whether both are beaten there
    bar: np.ndarray  # [depth]: the score that it takes to beat the relabelings


def against_maximum(scores: np.ndarray) -> list[Control]:
    """A test for each depth. Under the null, the chance that any of them has p ≤ α is at most α."""
    standard = _standardised(scores)
    maxima = standard[1:].max(1)
    return [
        Control(float(null), against_draws(observed, maxima).p)
        for observed, null in zip(standard[0], scores[1:].mean(0), strict=True)
    ]


def scan(scores: np.ndarray, twin_scores: np.ndarray, alpha: float) -> Scan:
    """Chooses the best score among the depths that beat both controls, or failing that the relabelings.

    Every depth's tests have paid for the scan, so the choice costs nothing more.
    """
    relabeled = against_maximum(scores)
    twin = [
        replace(against_twin(scores[:, depth], twin_scores[:, depth]), p=lead.p)
        for depth, lead in enumerate(against_maximum(scores - twin_scores))
    ]
    ordered = np.array([control.p <= alpha for control in relabeled])
    holds = ordered & np.array([control.p <= alpha and control.cleared for control in twin])
    chosen = int(np.lexsort((scores[0], ordered, holds))[-1])
    bar = scores.mean(0) + scores.std(0) * np.quantile(_standardised(scores).max(1), 1 - alpha)
    return Scan(chosen, {"relabelings": relabeled[chosen], "twin": twin[chosen]}, holds, bar)


def _standardised(scores: np.ndarray) -> np.ndarray:
    """The true order counts in the mean and the spread like any other, which keeps the test exact."""
    spread = scores.std(0)
    # Where every order scores alike, what is left is rounding.
    return (scores - scores.mean(0)) / np.where(spread > 1e-6, spread, np.inf)
