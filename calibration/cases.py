"""A simulated study, and the built-in claim that judges it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from calibration import plans
from caseback.claims.findings import Finding, Measurement


class Case:
    """`simulate` takes a generator, an effect from 0 to 1, and these `options`."""

    def __init__(self, claim: str, simulate: Callable[..., Measurement], **options: Any) -> None:
        self.claim, self.simulate, self.options = claim, simulate, options

    def findings(self, rng: np.random.Generator, effect: float, runs: int) -> list[Finding]:
        """The claim's findings in so many simulated runs."""
        return [plans.judged(self.claim, self.simulate(rng, effect, **self.options)) for _ in range(runs)]
