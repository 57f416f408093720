"""What an analysis measures for a claim, and the finding that is saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from caseback.claims.plan import Evidence, Record
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control

Verdict = Literal["supported", "refuted", "inconclusive", "untestable"]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Measurement:
    """`estimates`, `controls` and `gates` are keyed as in the claim.

    If a gate fails or `untestable` gives a reason, they may hold less: whatever could be measured.
    """

    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    controls: Mapping[str, Control] = field(default_factory=dict)
    gates: Mapping[str, float] = field(default_factory=dict)
    n: int | None = None
    depth: int | None = None
    untestable: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # plain values that the wording may quote


class CriterionResult(Record):
    value: float
    interval: Interval | None = None
    met: bool


class ControlResult(Record):
    null: float
    p: float
    beaten: bool


class Finding(Record):
    """`estimate` and `interval` are the first criterion's; `null` and `p` are the hardest control's."""

    id: str
    study: str
    verdict: Verdict
    registered: bool
    evidence: Evidence
    estimate: float | None
    interval: Interval | None
    null: float | None
    p: float | None
    q: float | None = None  # p, adjusted for the false-discovery rate over the run's judged claims
    n: int | None
    depth: int | None
    reason: str | None  # why it is not supported
    captures: list[str]
    criteria: dict[str, CriterionResult]
    controls: dict[str, ControlResult]
    gates: dict[str, CriterionResult]
    details: dict[str, str | bool | int | float | None]

    def __getitem__(self, name: str) -> Any:
        """A finding reads the same here as in findings.json."""
        return vars(self)[name]

    def _repr_html_(self) -> str:
        from caseback.report.notebook import findings_table

        return findings_table([self])


class FindingList(list[Finding]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        from caseback.report.notebook import findings_table

        return findings_table(self)
