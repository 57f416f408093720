"""How often a 95% interval holds the truth; the target is at least 90%."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from calibration import clocks, noise, patching, plans, readings, structure
from calibration.rates import FEW, MANY, Rate, generator
from calibration.studies import lens
from caseback.maths import clusters, intervals, spectra
from caseback.maths.intervals import Estimate
from caseback.studies.concepts.analyse import guesses

TARGET = 0.9
FEWEST = 200  # runs, where each has a bootstrap or a spectrum of its own
Draw = tuple[Estimate, float]  # and the truth


def proportion(rng: np.random.Generator, count: int, rate: float, trials: int) -> Draw:
    """The share of successes among `count` entities, each with so many `trials`."""
    return intervals.proportion(noise.successes(rng, rate, trials, count).mean(0)), rate


def mean(rng: np.random.Generator, count: int, skewed: bool) -> Draw:
    """The mean of `count` values."""
    return intervals.mean(noise.skewed(rng, count) if skewed else rng.normal(size=count)), 0


def median(rng: np.random.Generator, count: int) -> Draw:
    """The median of `count` skewed values."""
    return intervals.median(noise.skewed(rng, count)), np.log(2) - 1


def step(rng: np.random.Generator, count: int, templates: int) -> Draw:
    """Steps that scatter by half of a step about one."""
    steps = 1 + noise.trials(rng, count, templates).T.ravel() / 2
    return clusters.mean(steps, clocks.wordings_of(templates, count)), 1


def mover(rng: np.random.Generator, quick: bool) -> Draw:
    """All heads are alike, so a score that leaned on the choice of the best would lie above the truth."""
    return patching.mover(rng, 0, quick, rest=0.35).estimates["recovery"], 0.35


def placeholder(rng: np.random.Generator) -> Draw:
    """All depths are alike, so a share that leaned on the choice of the best would lie above the truth."""
    return lens.placeholder(rng, 0, rest=0.4).estimates["share"], 0.4


def handoff(rng: np.random.Generator, quick: bool, criterion: str) -> Draw:
    """One criterion of the hand-off, whose block is found again in each resample."""
    return patching.handoff(rng, quick).estimates[criterion], _true_handoff()[criterion]


def left_out(rng: np.random.Generator) -> Draw:
    """Each word's guess rests on the others. The truth is the accuracy on new words of the same families."""
    (labels, unseen), means = structure.family_labels(), structure.family_means(rng)
    points, seen = structure.family_points(rng, means, 0.15), labels[None, ~unseen]
    fresh = np.vstack([points[~unseen], *(structure.family_points(rng, means, 0.15) for _ in range(10))])
    truth = guesses(fresh, np.arange(len(fresh)) >= seen.size, seen, True) == np.tile(labels, 10)
    return intervals.proportion((guesses(points, unseen, seen, False) == seen)[0]), truth.mean()


def width(rng: np.random.Generator, per_dimension: int) -> Draw:
    """The share of directions, from so many tokens for each dimension."""
    truth = spectra.directions_needed(readings.VARIANCES) / len(readings.VARIANCES)
    return readings.width(rng, per_dimension), truth


@cache
def _true_handoff() -> dict[str, float]:
    """From the mean curves of many pairs that share no subject."""
    rule = plans.claim("facts.handoff.capitals").parameters
    subject, last = patching.curves(np.random.default_rng(0), np.arange(300_000).reshape(-1, 3)).mean(0).T
    block = (last >= rule["recovery"]).argmax()
    return {"blocks_after": len(last) - 1 - block, "held": subject[block - rule["lookback"] : block].max()}


def _cases() -> Iterator[tuple[str, int, Callable[[np.random.Generator], Draw]]]:
    # Start values (7, 12), held-out prompts and subjects (15), and unseen words (60).
    for count, trials in ((7, 1), (7, 12), (12, 4), (15, 1), (60, 1)):
        for rate in (0.1, 0.6, 0.98):
            name = f"proportion {rate}, {count} entities × {trials}"
            yield name, MANY, partial(proportion, count=count, rate=rate, trials=trials)
    # Copying's windows (3, 9) and sequences (5, 10), steering's prompts (12, 32), the stream's windows.
    for count in (3, 5, 9, 12, 32, 240):
        for shape in ("normal", "skewed"):
            yield f"mean, {count} {shape}", MANY, partial(mean, count=count, skewed=shape == "skewed")
    for count in (7, 12, 32):
        yield f"median, {count} skewed", MANY, partial(median, count=count)
    yield "step, 7, quick", MANY, partial(step, count=7, templates=6)
    yield "step, 12, full", MANY, partial(step, count=12, templates=20)
    yield "left-out accuracy, 180 words", FEW, left_out
    yield "halves, best of 31 depths", MANY, placeholder
    for size, quick in (("quick", True), ("full", False)):
        yield f"pairs, best of 144 heads, {size}", FEW, partial(mover, quick=quick)
        for criterion in ("blocks_after", "held"):
            yield (
                f"pairs, hand-off's {criterion}, {size}",
                FEWEST,
                partial(handoff, quick=quick, criterion=criterion),
            )
    # What the quick and the full run give a model that is 576 wide.
    for tokens in (5, 37):
        yield f"width, {tokens} tokens a dimension", FEWEST, partial(width, per_dimension=tokens)


def measure(seed: int, only: str = "", most_runs: int = MANY) -> Iterator[Rate]:
    """The coverage of each case whose name holds `only`."""
    for name, runs, draw in _cases():
        if only in name:
            rng = generator(seed, name)
            draws = [draw(rng) for _ in range(min(runs, most_runs))]
            held = sum(got.interval[0] <= truth <= got.interval[1] for got, truth in draws)
            yield Rate(name, held, len(draws), at_least=TARGET)
