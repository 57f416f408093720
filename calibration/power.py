"""The effect at which a claim is supported 80% of the time, and the claim's estimate there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibration import plans
from calibration.cases import Case
from calibration.clocks import face, half_steps, landing, language
from calibration.edits import ablation, steering, swaps
from calibration.patching import mover
from calibration.rates import generator
from calibration.structure import families, numbers, ordered_set
from calibration.studies.lens import PLACEHOLDER, placeholder

POWER, RUNS = 0.8, 250
LARGEST = 0.99

# By what the effect is a share of.
CASES = {
    "of the variance": {
        "face, 7 values": Case("faces.days", face, count=7),
        "face, 12 values": Case("faces.months", face, count=12),
        "scan, ring of 7": Case("manifolds.weekdays", ordered_set, count=7, ring=True),
        "scan, ring of 12": Case("manifolds.months", ordered_set, count=12, ring=True),
        "scan, line of 7": Case("manifolds.size", ordered_set, count=7, ring=False),
        "scan, line of 26": Case("manifolds.letters", ordered_set, count=26, ring=False),
        "probe, numbers": Case("manifolds.numbers", numbers),
        "probe, left-out words": Case("concepts.readable", families, portable=False),
        "probe, unseen words": Case("concepts.portable", families, portable=True),
        "directions, quick": Case("steering.sentiment", steering, quick=True),
        "directions, full": Case("steering.sentiment", steering, quick=False),
        "landing, 7, quick": Case("turns.land.days", landing, count=7, templates=6),
        "landing, 12, full": Case("turns.land.months", landing, count=12, templates=14),
        "language": Case("languages.stated.zh", language),
    },
    "of all heads' cost": {
        "head sets, of 144": Case("copying.heads", ablation, blocks=12, heads=12, quick=False)
    },
    "of trials more than the control": {
        "sign flips, quick": Case("use.span.days", swaps, wordings=14, trials=6, control=0.05),
        "sign flips, full": Case("use.span.months", swaps, wordings=26, trials=8, control=0.05),
    },
    "narrower than even": {
        "half steps, 7, quick": Case("halfsteps.days", half_steps, count=7, templates=8),
        "half steps, 6, full": Case("halfsteps.hours", half_steps, count=6, templates=16),
    },
    "recovered": {"halves, 144 heads, quick": Case("facts.mover_head.capitals", mover, quick=True)},
    "of prompts": {"halves, 31 depths": Case(PLACEHOLDER, placeholder)},
}


@dataclass(frozen=True)
class Detectable:
    """The effect at which one case has the wanted power."""

    name: str
    unit: str
    effect: float
    power: float  # measured near that effect
    statistic: str
    estimate: float

    @property
    def missed(self) -> bool:
        """A test that finds nothing, however large the effect, would have no false positives either."""
        return self.power < POWER / 2

    def __str__(self) -> str:
        found = (
            f"{self.effect:.0%} {self.unit} (power {self.power:.0%}); {self.statistic} {self.estimate:.2f}"
        )
        return f"{self.name:<44}{found}{' MISSED' if self.missed else ''}"


def detectable(name: str, unit: str, case: Case, rng: np.random.Generator, runs: int) -> Detectable:
    """A staircase: down a little after a success, up more after a failure. It settles where POWER holds."""
    effect, steps = 0.5, []
    for run in range(runs):
        (finding,) = case.findings(rng, effect, 1)
        supported = finding.verdict == "supported"
        steps.append((effect, supported, finding.estimate))
        effect = min(effect * np.exp((POWER - supported) * 6 / (run + 6)), LARGEST)
    effect, power, estimate = np.mean(steps[runs // 2 :], axis=0)
    return Detectable(name, unit, effect, power, next(iter(plans.claim(case.claim).criteria)), estimate)


def measure(seed: int, only: str = "", most_runs: int = RUNS) -> Iterator[Detectable]:
    """The detectable effect of each case whose name holds `only`."""
    for unit, cases in CASES.items():
        for name, case in cases.items():
            if only in name:
                yield detectable(name, unit, case, generator(seed, name), min(RUNS, most_runs))
