"""A finding in words."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from caseback import formats
from caseback.claims.findings import Finding
from caseback.claims.plan import Claim
from caseback.maths.intervals import FEWEST_ITEMS, Estimate, Interval
from caseback.report import quoting
from caseback.studies.study import Wording

# Used where a claim has no sentence of its own for the verdict. `topic` begins with "whether".
_FALLBACKS = {
    "supported": "On {topic}, the measurements say yes.",
    "refuted": "On {topic}, the measurements say no.",
    "inconclusive": "The measurements do not settle {topic}.",
    "untestable": "This model gives no fair test of {topic}.",
}
_WITHOUT_WORDING = """The claim “{{ stated }}” is {{ finding.verdict }}
{%- if finding.verdict != "untestable" %}: the estimate is {{ finding.estimate | number }}
({{ finding.statistic }}){% endif %}."""
# A sentence of a caption that tells the reader to do what an exported figure cannot answer.
INSTRUCTION = re.compile(
    r"(?:^|(?<=[.!?] ))(?:Select|Choose|Pick|Point at|Tap|Click|Move|Drag|Press|In the menu)\b.*?[.!?](?: |$)"
)
_NUMBER = re.compile(r"((?<![\w.:])[−+]?\d+(?:[.,:]\d+)*(?:e[−+]\d+)?[%°]?(?!\w))")


@dataclass(frozen=True)
class Words:
    """All that is said of one finding, from its study's `wording`."""

    claim: Claim
    finding: Finding
    wording: Wording = field(default_factory=Wording)
    readings: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def written(self) -> Mapping[str, Any]:
        """The claim's own table in the wording, which may be empty."""
        id = self.finding.id
        return self.wording.claims.get(id) or self.wording.claims.get(self.claim.general(id)) or {}

    @cached_property
    def values(self) -> dict[str, Any]:
        """What the templates see: the criteria, details and readings by name."""
        measured = {name: result.value for name, result in self.finding.criteria.items()}
        read = {name: got.value if isinstance(got, Estimate) else got for name, got in self.readings.items()}
        subject = (self.claim.subject or "").replace("_", " ")
        about = {"finding": self.finding, "claim": self.claim, "subject": subject}
        return measured | self.finding.details | read | about

    @cached_property
    def pieces(self) -> list[quoting.Piece]:
        """The sentence that states the finding, with the variable behind each value."""
        verdict = self.finding.verdict
        if template := self.written.get(verdict):
            return quoting.pieces(template, self.values)
        if "topic" in self.written:
            return quoting.pieces(_FALLBACKS[verdict].replace("{topic}", self.written["topic"]), self.values)
        stated = self.claim.statement.rstrip(".")
        return quoting.pieces(_WITHOUT_WORDING, {"finding": self.finding, "stated": stated})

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
        """What was predicted. A claim that the user changed keeps the plan's own words, or builds on them."""
        reworded = self.written.get("statement", "")
        applies = reworded and (self.claim.change is None or "claim.statement" in reworded)
        return quoting.rendered(reworded, self.values) if applies else self.claim.statement

    @property
    def shut_gate(self) -> str:
        """The name of the first, from which later ones often follow. It is empty if all are open."""
        return next((name for name, gate in self.finding.gates.items() if not gate.met), "")

    @property
    def obstacle(self) -> str:
        """Why the claim is untestable."""
        name = self.shut_gate
        if name and (template := (self.wording.gates | self.written.get("gates", {})).get(name)):
            reading = {
                "value": self.finding.gates[name].value,
                "needed": self.claim.gates[name].thresholds[0],
            }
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
                found = self._uncertainty(name)
                return f"The plan asks for {wanted.requirement} ({wanted.statistic}), and {found}."
        unbeaten = (name for name, control in self.finding.controls.items() if not control.beaten)
        return f"It does not clearly beat its control: {self.claim.controls[next(unbeaten)]}."

    @property
    def caveat(self) -> str:
        """What a reader must know beside the verdict."""
        return self.finding.caveat or ""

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

    def _uncertainty(self, criterion: str) -> str:
        """It quotes the interval that the evidence shows, which holds the bounds that left the doubt."""
        got, count = self.finding.criteria[criterion], self.finding.n
        if got.bounds or (got.interval and got.cleared is None):
            ends = self.shown(criterion, got.interval or got.bounds)
            return f"it could be anything from {formats.interval(ends)}"
        estimate, is_few = f"its estimate of {formats.number(got.value)}", count and count < FEWEST_ITEMS
        if not (is_few or got.met or got.interval):
            return f"{estimate} has no interval that could refute it"
        items = f"{self.claim.unit} ({count})" if is_few else "independent items"
        return f"{estimate} rests on too few {items}: a verdict takes {FEWEST_ITEMS}, however well they agree"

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


def around_numbers(text: str) -> list[str]:
    """Words and numbers in turn, starting with words."""
    return _NUMBER.split(text)
