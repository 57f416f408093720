"""A finding as a sentence."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NotRequired, TypedDict, cast

from jinja2 import Environment, StrictUndefined, Template

from caseback import formats
from caseback.claims.findings import Finding
from caseback.claims.plan import Claim
from caseback.maths.intervals import Estimate
from caseback.report.analysis import Outcome
from caseback.studies.study import Study

FILTERS = {
    name: getattr(formats, name)
    for name in ("number", "percent", "degrees", "probability", "interval", "counted", "token", "printable")
}
# Used where a claim has no sentence of its own for the verdict. `topic` begins with "whether".
_FALLBACKS = {
    "supported": "On {topic}, the measurements say yes.",
    "refuted": "On {topic}, the measurements say no.",
    "inconclusive": "The measurements do not settle {topic}.",
    "untestable": "This model gives no fair test of {topic}.",
}
_NUMBER = re.compile(r"((?<![\w.:])[−+]?\d+(?:[.,:]\d+)*(?:e[−+]\d+)?[%°]?(?!\w))")
_TEXT = Environment(undefined=StrictUndefined)  # The page escapes the result.
_TEXT.filters.update(FILTERS)


class Wording(TypedDict):
    """A study's wording.toml. `claims` has, for each claim, its `topic` and a sentence for each verdict."""

    title: str
    question: str
    method: str
    limits: NotRequired[str]
    claims: dict[str, dict[str, str]]


def headline(outcome: Outcome, id: str) -> str:
    """The sentence that states the finding `id` of a study's outcome."""
    readings = outcome.analysis.measurements[id].readings if outcome.analysis else {}
    return sentence(outcome.study, outcome.plan.claims[id], outcome.findings[id], readings)


def sentence(study: Study, claim: Claim, finding: Finding, readings: Mapping[str, Any] = {}) -> str:
    """From the study's wording.toml, whose sentences see the criteria, details and readings by name."""
    words = words_for(study, finding.id, claim)
    if words is None:
        return plainly(claim, finding)
    written = words.get(finding.verdict) or _FALLBACKS[finding.verdict].replace("{topic}", words["topic"])
    values = {name: result.value for name, result in finding.criteria.items()} | finding.details
    values |= {name: own.value if isinstance(own, Estimate) else own for name, own in readings.items()}
    subject = (claim.subject or "").replace("_", " ")
    text = _template(written).render(values | {"finding": finding, "claim": claim, "subject": subject})
    return " ".join(text.split())


def plainly(claim: Claim, finding: Finding) -> str:
    """For a claim that has no wording."""
    return f"The claim “{claim.statement.rstrip('.')}” is {finding.verdict}."


def words_for(study: Study, id: str, claim: Claim) -> dict[str, str] | None:
    """A claim's `topic` and its sentence for each verdict, or None if the study has none for it."""
    written = wording_of(study)["claims"]
    general = id.removesuffix(claim.subject) + "{}" if claim.subject else id
    return written.get(id) or written.get(general)


@cache
def wording_of(study: Study) -> Wording:
    """The study's wording.toml."""
    return cast(Wording, study.read("wording"))


def gist(text: str) -> str:
    """The result in words, without the figures that follow its colon."""
    start = text.partition(": ")[0]
    return f"{start}." if start != text and len(start.split()) >= 4 else text


def around_numbers(text: str) -> list[str]:
    """Words and numbers in turn, starting with words."""
    return _NUMBER.split(text)


@cache
def _template(text: str) -> Template:
    return _TEXT.from_string(text)
