"""A measured rate, and whether it misses its target by more than sampling error."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import stats

FEW, MANY = 500, 2000  # runs of a costly simulation, and of a cheap one
FALSE_ALARM = 0.005  # the chance that a rate which is exactly on target is called a miss


@dataclass(frozen=True)
class Rate:
    """`count` of `runs`, and the target for that share."""

    name: str
    count: int
    runs: int
    at_most: float = 1
    at_least: float = 0
    note: str = ""

    @property
    def missed(self) -> bool:
        """Whether the share is off its target by more than sampling error."""
        too_many = stats.binom.sf(self.count - 1, self.runs, self.at_most)
        too_few = stats.binom.cdf(self.count, self.runs, self.at_least)
        return bool(min(too_many, too_few) < FALSE_ALARM)

    def __str__(self) -> str:
        line = f"{self.name:<60}{self.count / self.runs:7.1%} of {self.runs:<5} {self.note}"
        return f"{line} MISSED" if self.missed else line.rstrip()


def generator(seed: int, name: str) -> np.random.Generator:
    """A stream for each case, so that it gives the same figure alone as among the others."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
