"""How often a claim of your own is supported when it is false, and when it is clearly true."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import caseback
from calibration.rates import MANY, Rate, generator
from caseback.claims.verdict import judge
from caseback.hypotheses import analysis

Rng = np.random.Generator
# Each has a mean of 0 and a standard deviation of 1.
SHAPES: dict[str, Callable[[Rng, object], np.ndarray]] = {
    "normal": lambda rng, size: rng.normal(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size) - 1,
    "mirrored exponential": lambda rng, size: 1 - rng.exponential(size=size),
    "lognormal": lambda rng, size: (rng.lognormal(size=size) - np.e**0.5) / (np.e**2 - np.e) ** 0.5,
}


def at_the_threshold(rng: Rng, shape: str, items: int) -> caseback.Evidence:
    return caseback.Evidence(0.5 + SHAPES[shape](rng, items))


def grouped(rng: Rng, sizes: list[int], shares: bool = False) -> caseback.Evidence:
    """Most of the variance lies between the groups."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    noise = rng.normal(size=len(sizes))[groups] + 0.3 * rng.normal(size=len(groups))
    return caseback.Evidence(noise > 0 if shares else 0.5 + noise, groups=groups)


def one_more_draw(rng: Rng, shape: str, draws: int, lead: float = 0) -> caseback.Evidence:
    """Draws differ far more than the noise of 30 items explains. `lead` is in their standard deviations."""
    values, *others = 100 + SHAPES[shape](rng, (draws + 1, 1)) + 0.3 * rng.normal(size=(draws + 1, 30))
    return caseback.Evidence(values + lead, {"random": others})


def paired_in_groups(rng: Rng, sizes: list[int]) -> caseback.Evidence:
    sides = [grouped(rng, sizes) for _ in range(2)]
    return caseback.Evidence(100 + sides[0].values, {"other": 100 + sides[1].values}, groups=sides[0].groups)


EVEN, UNEVEN = [8] * 10, [1, 1, 2, 2, 3, 4, 6, 10, 20, 40]
FALSE = {
    **{
        f"at the threshold, {items} {shape} items": partial(at_the_threshold, shape=shape, items=items)
        for shape in ("normal", "exponential", "mirrored exponential")
        for items in (8, 40)
    },
    "at the threshold, 40 successes or failures": lambda rng: caseback.Evidence(rng.random(40) < 0.5),
    "at the threshold, even groups": partial(grouped, sizes=EVEN),
    "at the threshold, uneven groups": partial(grouped, sizes=UNEVEN),
    "at the threshold, uneven groups of successes": partial(grouped, sizes=UNEVEN, shares=True),
    "a paired control, uneven groups": partial(paired_in_groups, sizes=UNEVEN),
    **{
        f"one more of {draws} {shape} draws": partial(one_more_draw, shape=shape, draws=draws)
        for shape in ("normal", "exponential", "lognormal")
        for draws in (2, 3, 5, 10, 19)
    },
}
TRUE = {
    f"a lead of {lead} over {draws} normal draws": partial(
        one_more_draw, shape="normal", draws=draws, lead=lead
    )
    for lead in (4, 8)
    for draws in (5, 19)
}


def measure(seed: int = 0, only: str = "", runs: int = MANY) -> Iterator[Rate]:
    claim = caseback.claim("It is large", at_least=0.5, name="it")(lambda model: None).claims["it"]
    for name, sample in (FALSE | TRUE).items():
        if only in name:
            rng = generator(seed, name)
            measured = (analysis.measure(sample(rng), False, rng) for _ in range(runs))
            count = sum(judge("it", "it", claim, one, []).verdict == "supported" for one in measured)
            yield Rate(name, count, runs, at_most=0.05 if name in FALSE else 1)
