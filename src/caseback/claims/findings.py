"""What an analysis measures for a claim, and the finding that is saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from jinja2 import StrictUndefined, Template

from caseback import formats
from caseback.claims.plan import Claim, Criterion, EvidenceKind
from caseback.claims.retrial import Retrial
from caseback.maths.intervals import Estimate, Interval
from caseback.maths.nulls import Control
from caseback.records import Record

Verdict = Literal["supported", "refuted", "inconclusive", "untestable"]


@dataclass(frozen=True)
class Measurement:
    """`estimates`, `controls` and `gates` are keyed as in the claim.

    If a gate fails or `untestable` gives a reason, they may hold less: whatever could be measured.
    `twin` has the untrained twin's values of a descriptive claim's criteria, keyed as `estimates` is.
    `readings` are for the page alone: values that the wording may quote, as it does `details`, but that are
    not saved. Give one as an Estimate, and its trace shows the interval.
    With a `retrial`, a refutation that rests on a few items, or that hides a kind, says so.
    `most` has, for a setting in the claim's `more`, the value past which the stimuli give no more items.
    """

    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    controls: Mapping[str, Control] = field(default_factory=dict)
    gates: Mapping[str, float] = field(default_factory=dict)
    n: int | None = None
    depth: int | None = None
    untestable: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # plain values that the wording may quote
    twin: Mapping[str, float] = field(default_factory=dict)
    readings: Mapping[str, Any] = field(default_factory=dict)
    retrial: Retrial | None = None
    most: Mapping[str, int] = field(default_factory=dict)


class CriterionResult(Record):
    """What was measured for one criterion or gate, in its statistic's unit, and whether that meets it."""

    value: float
    interval: Interval | None = None
    met: bool  # by the value
    # The rest are a criterion's, and not a gate's.
    bounds: Interval | None = None  # the lower and the upper one-sided 95% bound
    cleared: bool | None = None  # whether the bounds meet it too
    twin: float | None = None  # the untrained twin's value

    def refutes(self, wanted: Criterion) -> bool:
        """Whether the value misses the criterion, and its bounds do too."""
        return bool(not self.met and self.bounds and wanted.missed_by(self.bounds))


class ControlResult(Record):
    """The control's own value, the one-sided p of the test against it, and whether it was beaten."""

    null: float
    p: float
    beaten: bool


class Finding(Record):
    """A claim's verdict and the numbers behind it.

    `statistic`, `estimate`, `interval` and `twin` are the first criterion's. `null` and `p` are those of the
    hardest control that tests the same statistic.
    """

    id: str
    study: str
    verdict: Verdict
    registered: bool
    evidence: EvidenceKind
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
    rule: str = "bound"  # what had to meet a threshold
    statistic: str | None = None  # what `estimate` is, in words
    twin: float | None = None  # the untrained twin's value of it
    needed: int | None = None  # roughly how many items would decide an inconclusive claim
    caveat: str | None = None  # what a reader must know beside the verdict

    def __getitem__(self, name: str) -> Any:
        """A finding reads the same here as in findings.json."""
        return vars(self)[name]

    def refuting(self, claim: Claim) -> list[str]:
        """The criteria that refute the claim, so that a sentence blames no other."""
        bounds = {name: result.bounds for name, result in self.criteria.items() if result.bounds}
        return [name for name, ends in bounds.items() if claim.criteria[name].missed_by(ends)]

    def as_decided(self, claim: Claim) -> "Finding":
        """With the numbers of the criterion that refuted it, so that "refuted" never stands beside a pass."""
        refuting = self.refuting(claim) if self.verdict == "refuted" else []
        if not refuting or refuting[0] == next(iter(claim.criteria)):
            return self
        got, wanted = self.criteria[refuting[0]], claim.criteria[refuting[0]]
        numbers = {"estimate": got.value, "interval": got.interval, "twin": got.twin}
        return self.model_copy(
            update=numbers | {"statistic": wanted.statistic} | dict.fromkeys(("null", "p", "q"))
        )

    def columns(self) -> dict[str, str]:
        """Its numbers as text, under their headings in a terminal or a notebook."""
        return {
            "Estimate": formats.number(self.estimate),
            "95% interval": formats.interval(self.interval),
            "Control": formats.number(self.null),
            "Twin": formats.number(self.twin),
            "p": formats.probability(self.p),
            "Adjusted p": formats.probability(self.q),
            "n": formats.number(self.n),
            "n to decide": formats.number(self.needed),
        }

    def _repr_html_(self) -> str:
        return FindingList([self])._repr_html_()


class FindingList(list[Finding]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return html_table(self, {finding.id: finding.reason for finding in self})


def html_table(findings: Sequence[Finding], notes: Mapping[str, str | None], **run: object) -> str:
    """A plain table, in the notebook's own style. `run` gives a run's `title`, `page` and `failed`."""
    source = Path(__file__).with_name("table.html").read_text(encoding="utf-8")
    template = Template(source, autoescape=True, undefined=StrictUndefined)
    return template.render(findings=findings, notes=notes, run=run, counted=formats.counted)
