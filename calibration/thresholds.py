"""How often a claim is supported, or refuted, with the truth at its threshold; the target is at most 5%."""

from collections.abc import Iterator

from calibration import plans
from calibration.cases import Planted, planted
from calibration.rates import FEW, MANY, Rate, generator
from caseback.claims.verdict import ALPHA


def rates(case: Planted, seed: int, most_runs: int = MANY) -> Iterator[Rate]:
    """At each of the criterion's thresholds, the share of runs that support it and that refute it."""
    runs = min(FEW if case.costly else MANY, most_runs)
    for threshold in plans.claim(case.claim).criteria[case.criterion].thresholds:
        rng = generator(seed, f"{case.name} {threshold}")
        at_threshold = case.findings(rng, threshold, runs)
        short = at_threshold if case.edge is None else case.findings(rng, case.edge, runs)
        for verdict, findings in (("supported", short), ("refuted", at_threshold)):
            wrong = sum(finding.verdict == verdict for finding in findings)
            yield Rate(f"{case.name} at {threshold:g}, {verdict}", wrong, runs, at_most=ALPHA)


def measure(seed: int, only: str = "", most_runs: int = MANY) -> Iterator[Rate]:
    """The error rates of each case whose name holds `only`."""
    for case in planted():
        if only in case.name:
            yield from rates(case, seed, most_runs)
