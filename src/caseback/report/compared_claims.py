"""Each claim across the runs of a comparison, with a test of whether its estimates differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, get_args

from caseback.claims.findings import Finding
from caseback.claims.plan import Claim
from caseback.claims.verdict import ALPHA
from caseback.maths import gaps
from caseback.maths.intervals import Estimate

# From the most that a comparison can say of a claim to the least.
Outcome = Literal["differs", "not shown", "no interval", "not judged", "unlike", "in one run"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


@dataclass(frozen=True)
class Gap:
    """How far one criterion's estimate in the run `higher` lies above that in the run `lower`."""

    criterion: str
    higher: str
    lower: str
    size: float
    p: float

    @property
    def is_shown(self) -> bool:
        """Whether the test shows that the two differ."""
        return self.p <= ALPHA


@dataclass(frozen=True)
class ComparedClaim:
    """A claim in the `runs` that planned it alike. It has a `plan` letter if others planned it otherwise."""

    id: str
    claim: Claim
    statement: str
    runs: list[str]
    findings: dict[str, Finding]  # by run; one whose study failed has none
    plan: str = ""
    gaps: Sequence[Gap] = ()  # with adjusted p-values, the least first

    @property
    def judged(self) -> dict[str, Finding]:
        """The findings whose numbers are results. An untestable one's are only readings."""
        return {run: finding for run, finding in self.findings.items() if finding.verdict != "untestable"}

    @property
    def verdicts(self) -> set[str]:
        """Those that any of the runs gave."""
        return {finding.verdict for finding in self.findings.values()}

    @property
    def outcome(self) -> Outcome:
        """What the test says, or why there is none."""
        if self.gaps:
            return "differs" if self.gaps[0].is_shown else "not shown"
        if len(self.runs) == 1:
            return "unlike" if self.plan else "in one run"
        return "no interval" if len(self.judged) > 1 else "not judged"

    def deciding(self, run: str) -> list[str]:
        """The criteria beside which a run's verdict belongs. It is empty if none of them is at fault."""
        if not (finding := self.judged.get(run)):
            return []
        missed = [name for name, got in finding.criteria.items() if not got.met]
        if finding.verdict == "refuted":
            return finding.refuting(self.claim) or missed  # An earlier rule refuted without bounds.
        return [name for name, got in finding.criteria.items() if name in missed or got.cleared is False]


def tested(claims: Sequence[ComparedClaim]) -> list[ComparedClaim]:
    """The claims with their gaps, adjusted over every criterion of every claim in every pair of runs."""
    found = [list(_gaps(claim)) for claim in claims]
    adjusted = iter(gaps.holm([gap.p for of_claim in found for gap in of_claim]))
    return [
        replace(claim, gaps=sorted((replace(gap, p=next(adjusted)) for gap in of_claim), key=lambda g: g.p))
        for claim, of_claim in zip(claims, found, strict=True)
    ]


def _gaps(compared: ComparedClaim) -> Iterator[Gap]:
    for name in compared.claim.criteria:
        estimates = {run: got for run, f in compared.judged.items() if (got := _estimate(f, name))}
        ranked = sorted(estimates.items(), key=lambda entry: entry[1].value)
        for (lower, below), (higher, above) in combinations(ranked, 2):
            if (p := gaps.gap_p(below, above)) is not None:
                yield Gap(name, higher, lower, above.value - below.value, p)


def _estimate(finding: Finding, criterion: str) -> Estimate | None:
    """None if its items were too few for a bound: what cannot decide a verdict cannot show a difference."""
    got = finding.criteria[criterion]
    return Estimate(got.value, got.interval, got.bounds, finding.n) if got.bounds else None
