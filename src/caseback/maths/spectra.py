"""How variance is spread over directions, from samples that arrive a few at a time."""

import numpy as np
from scipy import linalg, stats

from caseback.maths.intervals import LEVEL, Estimate

HELD = 0.99  # the share of the variance that `directions_needed` counts up to
TOKENS_PER_DIMENSION = 10  # With fewer samples, even a round cloud seems to need fewer directions.
ANCHOR_RATIO = 5  # times the median norm. A state of this length weighs as much as 25 others in the variance.


def anchors(norms: np.ndarray) -> np.ndarray:
    """Whether each of `norms` [..., token] is so far above its row's median that it would swamp the rest."""
    return norms > ANCHOR_RATIO * np.median(norms, axis=-1, keepdims=True)


def without_anchors(states: np.ndarray) -> np.ndarray:
    """Those of one window's `states` [token, width] that are not `anchors`."""
    return states[~anchors(np.linalg.norm(states, axis=-1))]


class Covariance:
    """Streams batches of samples, and deals them in turn to two halves, which show the sampling error.

    Sums are in float64 and about the first batch's mean: one sample can be 500 times as long as the rest,
    and float32 would lose the small directions in its square.
    """

    def __init__(self, width: int) -> None:
        # A symmetric matrix needs one triangle, so the two halves share this array.
        shared = np.zeros((width, width + 1), order="F")
        self._products = shared[:, 1:], shared[:, :-1]  # upper and lower
        self._sums, self._counts = np.zeros((2, width)), np.zeros(2, dtype=int)
        self._origin, self._batches = np.zeros(width), 0

    def add(self, samples: np.ndarray) -> None:
        """Count a batch of `samples` [sample, width]."""
        if not self._batches:
            self._origin = samples.mean(0, dtype=np.float64)
        half = self._batches % 2
        shifted = samples - self._origin
        self._add_products(shifted, half)
        self._sums[half] += shifted.sum(0)
        self._counts[half] += len(shifted)
        self._batches += 1

    def spectrum(self, half: int | None = None) -> np.ndarray:
        """[width]: the variance along each principal direction, largest first, of all samples or one half."""
        halves = [0, 1] if half is None else [half]
        count = self._counts[halves].sum()
        mean = self._sums[halves].sum(0) / count
        return self._variances(halves, int(count), mean)[::-1].clip(0)

    def _add_products(self, shifted: np.ndarray, half: int) -> None:
        linalg.blas.dsyrk(1.0, shifted.T, beta=1.0, c=self._products[half], lower=half, overwrite_c=True)

    def _variances(self, halves: list[int], count: int, mean: np.ndarray) -> np.ndarray:
        upper = sum(self._products[h].T if h else self._products[h] for h in halves)
        return linalg.eigvalsh(upper / count - np.outer(mean, mean), lower=False, driver="ev")


def directions_needed(spectrum: np.ndarray) -> np.ndarray:
    """[...]: how many of the leading directions of `spectrum` [..., direction] hold 99% of the variance."""
    held = np.cumsum(spectrum, -1, dtype=np.float64)
    total = held[..., -1:]
    return (held < HELD * total).sum(-1) + (total[..., 0] > 0)


def participation_ratio(spectrum: np.ndarray) -> np.ndarray:
    """(Σλ)² / Σλ² of [..., direction]: k if k directions share the variance evenly."""
    variances = spectrum.astype(np.float64)
    return variances.sum(-1) ** 2 / np.maximum(np.square(variances).sum(-1), np.finfo(float).tiny)


def share_needed(spectrum: np.ndarray, halves: np.ndarray, tokens: int) -> Estimate:
    """`directions_needed` over the width, with a jackknife interval from the spectra `halves` [2, width].

    A finite sample needs too few directions. So the upper end lets the count grow as it did from half of the
    `tokens` to all, for every doubling that they lack of a fair count and for one more.
    """
    whole, parts, width = directions_needed(spectrum), directions_needed(halves), len(spectrum)
    doublings = 1 + max(np.log2(TOKENS_PER_DIMENSION * width / tokens), 0)
    gain = whole * (max(whole / max(parts.mean(), 1), 1) ** doublings - 1)
    # Counts are whole numbers, so equal halves do not mean that there is no error.
    error = max(abs(parts[0] - parts[1]), 1) / 2

    def ends(quantile: float) -> tuple[float, float]:
        margin = stats.t.ppf(quantile, 1) * error
        low, high = np.clip([whole - margin, whole + margin + gain], 0, width) / width
        return float(low), float(high)

    return Estimate(float(whole / width), ends((1 + LEVEL) / 2), ends(LEVEL), tokens)
