"""A simulated study, and the built-in claim that judges it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import numpy as np

from calibration import plans, studies
from caseback.claims.findings import Finding, Measurement


class Case:
    """`simulate` takes a generator, an effect from 0 to 1, and these `options`."""

    def __init__(self, claim: str, simulate: Callable[..., Measurement], **options: Any) -> None:
        self.claim, self.simulate, self.options = claim, simulate, options

    def findings(self, rng: np.random.Generator, effect: float, runs: int) -> list[Finding]:
        """The claim's findings in so many simulated runs."""
        return [plans.judged(self.claim, self.simulate(rng, effect, **self.options)) for _ in range(runs)]


@dataclass(frozen=True)
class Planted:
    """One criterion of a built-in claim, in simulated full runs whose true value of it is known.

    `simulate` takes a generator and that true value. The claim's other criteria are well within their
    thresholds and its controls do nothing, so that this criterion alone decides.
    """

    claim: str
    criterion: str
    simulate: Callable[[np.random.Generator, float], Measurement]
    effect: float  # a true value that a full run should support, such as a large trained model's
    # For a statistic in whole numbers, the false value nearest to the threshold. At the threshold it is true.
    edge: float | None = None
    variant: str = ""  # tells two cases of one criterion apart
    costly: bool = False  # a run takes over 10 ms, so there are fewer

    @property
    def name(self) -> str:
        """As in "use.span.days followed"."""
        return f"{self.claim} {self.criterion} {self.variant}".rstrip()

    def findings(self, rng: np.random.Generator, truth: float, runs: int) -> list[Finding]:
        """The claim's findings in so many simulated runs."""
        return [plans.judged(self.claim, self.simulate(rng, truth)) for _ in range(runs)]


def planted() -> list[Planted]:
    """The cases of every module in `calibration/studies`."""
    modules = (import_module(f"{studies.__name__}.{found.name}") for found in iter_modules(studies.__path__))
    return [case for module in modules for case in module.CASES]
