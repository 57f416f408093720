"""A finding in words."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from caseback import formats
from caseback.claims import caveats
from caseback.claims.findings import Finding
from caseback.claims.plan import Claim
from caseback.maths.intervals import Estimate, Interval
from caseback.report import quoting
from caseback.report.analysis import Outcome
from caseback.studies.study import Study

# Used where a claim has no sentence of its own for the verdict. `topic` begins with "whether".
_FALLBACKS = {
    "supported": "On {topic}, the measurements say yes.",
    "refuted": "On {topic}, the measurements say no.",
    "inconclusive": "The measurements do not settle {topic}.",
    "untestable": "This model gives no fair test of {topic}.",
}
_GATES = tomllib.loads(Path(__file__).with_name("gates.toml").read_text(encoding="utf-8"))
_NEGLIGIBLE = 0.01  # a twin's value, as a share of the model's, where a claim asks only for a sign
_NUMBER = re.compile(r"((?<![\w.:])[−+]?\d+(?:[.,:]\d+)*(?:e[−+]\d+)?[%°]?(?!\w))")


class Wording(TypedDict):
    """A study's wording.toml. `claims` has, for each claim, its `topic` and a sentence for each verdict."""

    title: str
    question: str
    method: str
    limits: NotRequired[str]
    lead: NotRequired[str]  # how the names of the claims start that may head the section, if any is judged
    unjudged: NotRequired[str]  # the section's heading if no claim could be judged
    terms: NotRequired[dict[str, str]]
    columns: NotRequired[dict[str, str]]  # headings for a capture's variables; "" hides one
    quotable: NotRequired[list[str]]  # the axes whose prompts are not cut from the ordinary text
    claims: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Words:
    """All that is said of one finding. `written` is the claim's table in wording.toml, if it has one."""

    claim: Claim
    finding: Finding
    written: Mapping[str, Any] = field(default_factory=dict)
    readings: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def values(self) -> dict[str, Any]:
        """What the templates see: the criteria, details and readings by name."""
        measured = {name: result.value for name, result in self.finding.criteria.items()}
        read = {name: own.value if isinstance(own, Estimate) else own for name, own in self.readings.items()}
        subject = (self.claim.subject or "").replace("_", " ")
        about = {"finding": self.finding, "claim": self.claim, "subject": subject}
        return measured | self.finding.details | read | about

    @cached_property
    def pieces(self) -> list[quoting.Piece]:
        """The sentence that states the finding, with the variable behind each value."""
        verdict = self.finding.verdict
        if not self.written:
            return [quoting.Piece(f"The claim “{self.claim.statement.rstrip('.')}” is {verdict}.")]
        template = self.written.get(verdict) or _FALLBACKS[verdict].replace("{topic}", self.written["topic"])
        return quoting.pieces(template, self.values)

    @property
    def sentence(self) -> str:
        """The same, as plain text."""
        return " ".join("".join(piece.text for piece in self.pieces).split())

    @cached_property
    def plain(self) -> list[quoting.Piece]:
        """The finding in a few words, for a heading."""
        if template := self.written.get("plain", {}).get(self.finding.verdict):
            return quoting.pieces(template, self.values)
        return self._halves[0]

    @property
    def evidence(self) -> list[quoting.Piece]:
        """What the sentence adds to `plain`."""
        return self._halves[1] if self.plain == self._halves[0] else self.pieces

    @cached_property
    def statement(self) -> str:
        """What was predicted. A claim that the user changed keeps the plan's own words."""
        own = self.written.get("statement") if self.claim.change is None else None
        return quoting.rendered(own, self.values) if own else self.claim.statement

    @property
    def shut_gate(self) -> str:
        """The name of the first, from which later ones often follow. It is empty if all are open."""
        return next((name for name, gate in self.finding.gates.items() if not gate.met), "")

    @property
    def obstacle(self) -> str:
        """Why the claim is untestable."""
        name = self.shut_gate
        if name and (template := _GATES.get((gate := self.claim.gates[name]).statistic)):
            reading = {"value": self.finding.gates[name].value, "needed": gate.thresholds[0]}
            return quoting.rendered(template, reading)
        return self.finding.reason or ""

    @property
    def doubt(self) -> str:
        """Why the claim is inconclusive: the first mark that it has not cleared, or a control."""
        if self.finding.verdict != "inconclusive":
            return ""
        for name, got in self.finding.criteria.items():
            if not got.met or got.cleared is False:
                wanted = self.claim.criteria[name]
                ends = self.shown(name, got.bounds if self.finding.rule == "bound" else got.interval)
                found = (
                    f"it could be anything from {formats.interval(ends)}"
                    if ends
                    else f"its estimate of {formats.number(got.value)} has no bound"
                )
                return f"The plan asks for {wanted.requirement} ({wanted.statistic}), and {found}."
        unbeaten = (name for name, control in self.finding.controls.items() if not control.beaten)
        return f"It does not clearly beat its control: {self.claim.controls[next(unbeaten)]}."

    @property
    def caveat(self) -> str:
        """The finding's caveat, less any twin that meets a threshold of 0 with next to nothing."""
        criteria = dict(self.finding.criteria)
        for name, got in criteria.items():
            if [*self.claim.criteria[name].thresholds] == [0] and abs(got.twin or 0) < _NEGLIGIBLE * abs(
                got.value
            ):
                criteria[name] = got.model_copy(update={"twin": None})
        return (self.finding.caveat and caveats.caveat(self.claim, criteria)) or ""

    def shown(self, criterion: str, ends: Interval | None) -> Interval | None:
        """An interval of a criterion, cut to 0 and 1 if the wording lists that among its `shares`."""
        if ends and criterion in self.written.get("shares", ()):
            return max(ends[0], 0.0), min(ends[1], 1.0)
        return ends

    def described(self, table: str) -> dict[str, str]:
        """The claim's table `numbers` or `rules`, for the names that this finding has."""
        having = self.finding.controls if table == "rules" else self.values
        templates = self.written.get(table, {})
        return {
            name: quoting.rendered(template, self.values)
            for name, template in templates.items()
            if having.get(name) is not None
        }

    @cached_property
    def _halves(self) -> tuple[list[quoting.Piece], list[quoting.Piece]]:
        """The sentence as two, divided at its first colon if at least four words come before that."""
        for index, (text, variable) in enumerate(self.pieces):
            if ": " in text and not variable:
                before, _, after = text.partition(": ")
                start = [*self.pieces[:index], quoting.Piece(f"{before}.")]
                if len("".join(piece.text for piece in start).split()) < 4:
                    break
                return start, [quoting.Piece(after[:1].upper() + after[1:]), *self.pieces[index + 1 :]]
        return self.pieces, []


def words_of(outcome: Outcome, id: str) -> Words:
    """The words for the finding `id` of a study's outcome."""
    claim = outcome.plan.claims[id]
    readings = outcome.analysis.measurements[id].readings if outcome.analysis else {}
    return Words(claim, outcome.findings[id], words_for(outcome.study, id, claim) or {}, readings)


def headline(outcome: Outcome, id: str) -> str:
    """The sentence that states the finding `id` of a study's outcome."""
    return words_of(outcome, id).sentence


def sentence(study: Study, claim: Claim, finding: Finding, readings: Mapping[str, Any] | None = None) -> str:
    """The sentence that states any finding of a study's claim."""
    return Words(claim, finding, words_for(study, finding.id, claim) or {}, readings or {}).sentence


def words_for(study: Study, id: str, claim: Claim) -> dict[str, Any] | None:
    """A claim's table in wording.toml, or None if the study has none for it."""
    written = wording_of(study)["claims"]
    general = id.removesuffix(claim.subject) + "{}" if claim.subject else id
    return written.get(id) or written.get(general)


@cache
def wording_of(study: Study) -> Wording:
    """The study's wording.toml."""
    return cast(Wording, study.read("wording"))


def around_numbers(text: str) -> list[str]:
    """Words and numbers in turn, starting with words."""
    return _NUMBER.split(text)
