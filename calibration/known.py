"""Whether each claim gets the right verdict in a world whose answer is known.

The other parts plant a statistic, and so test the bounds. This one plants a mechanism, or an impostor, and so
tests whether the statistic measures the claim's sentence. The worlds are in `calibration/worlds`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Literal

from calibration import worlds
from calibration.rates import MANY, Rate
from caseback.claims.findings import Finding
from caseback.claims.shortfall import POWER
from caseback.claims.verdict import ALPHA

Expected = Literal["supported", "refuted", "inconclusive", "untestable", "not supported"]


@dataclass(frozen=True)
class World:
    """A model, or the captures of one, and the verdicts that are right for it.

    A `mechanism` is what a claim says, with the nuisances of real models. An `impostor` only resembles it.
    A `source` plants a source report's own figures. A `textbook` world is a real model with a known effect.
    """

    kind: Literal["mechanism", "impostor", "source", "textbook"]
    what: str  # in words, as "an exact rotation that also keeps the starting day"
    findings: Callable[[int], Mapping[str, Finding]]  # by claim, for a seed; from the study's own analysis
    expected: Mapping[str, Expected]  # by claim
    runs: int = 20
    slow: bool = False  # whether one run takes over a second or so

    def rates(self, seed: int, most_runs: int = MANY) -> Iterator[Rate]:
        """For each claim, the share of runs with the expected verdict."""
        runs = min(self.runs, most_runs)
        found = [self.findings(seed + run) for run in range(runs)]
        for id, expected in self.expected.items():
            right = sum(is_right(findings[id], expected) for findings in found)
            least = 1 if self.kind == "textbook" else 1 - ALPHA if expected == "not supported" else POWER
            yield Rate(f"{id}, {self.kind}: {self.what}", right, runs, at_least=least, note=expected)


def is_right(finding: Finding, expected: Expected) -> bool:
    """Whether the finding has the expected verdict."""
    return finding.verdict != "supported" if expected == "not supported" else finding.verdict == expected


def every_world() -> list[World]:
    """The WORLDS of every module in `calibration/worlds`."""
    modules = (import_module(f"{worlds.__name__}.{found.name}") for found in iter_modules(worlds.__path__))
    return [world for module in modules for world in getattr(module, "WORLDS", ())]


def measure(seed: int, only: str = "", most_runs: int = MANY) -> Iterator[Rate]:
    """The rates of each world in whose kind, words or claims `only` occurs."""
    for world in every_world():
        if only in " ".join([world.kind, world.what, *world.expected]):
            yield from world.rates(seed, most_runs)
