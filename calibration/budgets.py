"""How often a full run supports an effect of a large trained model's size; the target is at least 80%."""

from collections.abc import Iterator

from calibration.cases import Planted, planted
from calibration.rates import FEW, Rate, generator
from caseback.claims.shortfall import POWER


def rate(case: Planted, seed: int, most_runs: int = FEW) -> Rate:
    """The share of runs that support the claim when the truth is the case's `effect`."""
    findings = case.findings(generator(seed, case.name), case.effect, min(FEW, most_runs))
    supported = sum(finding.verdict == "supported" for finding in findings)
    return Rate(f"{case.name} at {case.effect:g}", supported, len(findings), at_least=POWER)


def measure(seed: int, only: str = "", most_runs: int = FEW) -> Iterator[Rate]:
    """The power of each case whose name holds `only`."""
    return (rate(case, seed, most_runs) for case in planted() if only in case.name)
