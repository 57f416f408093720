"""How often the worse of two one-sided 95% bounds is on the wrong side of the truth; the target is 5%."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import special

from calibration import noise
from calibration.rates import FEW, MANY, Rate, generator
from caseback.claims.verdict import ALPHA
from caseback.maths import clusters, intervals
from caseback.maths.intervals import Estimate

TRIALS = 7  # of one wording with one draw of examples
Draw = tuple[Estimate, float]  # and the truth


def mean(rng: np.random.Generator, count: int, skewed: bool) -> Draw:
    """The mean of `count` values."""
    return intervals.mean(noise.skewed(rng, count) if skewed else rng.normal(size=count)), 0


def median(rng: np.random.Generator, count: int) -> Draw:
    """The median of `count` skewed values."""
    return intervals.median(noise.skewed(rng, count)), np.log(2) - 1


def share(rng: np.random.Generator, count: int, rate: float, alike: float) -> Draw:
    """Of `count` wordings. `alike` is a wording's share of the variance; at 1, its trials all agree."""
    ease = noise.mixed(rng.normal(size=(count, 1)), rng.normal(size=(count, TRIALS)), alike)
    return clusters.share(ease.ravel() < special.ndtri(rate), np.arange(count).repeat(TRIALS)), rate


def crossed(rng: np.random.Generator, wordings: int, draws: int, rate: float | None = None) -> Draw:
    """Every wording with every draw, each of which gives a third of the variance. A mean, if no `rate`."""
    wording, draw, _ = np.indices((wordings, draws, TRIALS)).reshape(3, -1)
    parts = rng.normal(size=wordings)[wording], rng.normal(size=draws)[draw], rng.normal(size=len(draw))
    values = sum(parts) / np.sqrt(3)
    if rate is None:
        return clusters.mean(values, wording, draw), 0
    return clusters.share(values < special.ndtri(rate), wording, draw), rate


def pairs(rng: np.random.Generator, subjects: int) -> Draw:
    """Each subject is paired with the next two, and most of a pair's skewed value comes from its subjects."""
    members = np.array([(first, (first + step) % subjects) for first in range(subjects) for step in (1, 2)])
    shared = noise.skewed(rng, subjects)[members].sum(1) / np.sqrt(2)
    values = noise.mixed(shared, noise.skewed(rng, len(members)), noise.ENTITY_CORRELATION)
    return intervals.pair_mean(values, members), 0


def resampled(rng: np.random.Generator, count: int) -> Draw:
    """The bootstrap of a mean of `count` values."""
    values = rng.normal(size=count)
    return intervals.bootstrap(lambda weights: weights @ values, count, rng), 0


def _cases() -> Iterator[tuple[str, int, Callable[[np.random.Generator], Draw]]]:
    for count in (5, 12, 40):
        for shape in ("normal", "skewed"):
            yield f"mean, {count} {shape}", MANY, partial(mean, count=count, skewed=shape == "skewed")
        yield f"median, {count} skewed", MANY, partial(median, count=count)
    for count in (6, 16):
        for rate in (0.6, 0.95):
            for kind, alike in (("half alike", 0.5), ("all or none", 1)):
                draw = partial(share, count=count, rate=rate, alike=alike)
                yield f"share {rate}, {count} wordings, {kind}", MANY, draw
    for draws in (2, 6):
        for kind, rate in (("mean", None), ("share 0.6", 0.6), ("share 0.95", 0.95)):
            yield f"crossed {kind}, 12 × {draws}", MANY, partial(crossed, wordings=12, draws=draws, rate=rate)
    for count in (6, 36):
        yield f"pairs, {count} subjects", MANY, partial(pairs, subjects=count)
        yield f"bootstrap, {count} items", FEW, partial(resampled, count=count)


def measure(seed: int, only: str = "", most_runs: int = MANY) -> Iterator[Rate]:
    """The error of the worse bound, for each case whose name holds `only`."""
    for name, runs, draw in _cases():
        if only in name:
            rng = generator(seed, name)
            draws = [draw(rng) for _ in range(min(runs, most_runs))]
            too_high = sum(got.bounds[0] > truth for got, truth in draws)
            too_low = sum(got.bounds[1] < truth for got, truth in draws)
            yield Rate(name, max(too_high, too_low), len(draws), at_most=ALPHA)
