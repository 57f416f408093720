"""A finding as a sentence."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from caseback import formats
from caseback.claims.findings import Finding
from caseback.claims.plan import Claim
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


def headline(outcome: Outcome, id: str) -> str:
    return sentence(outcome.study, outcome.plan.claims[id], outcome.findings[id])


def sentence(study: Study, claim: Claim, finding: Finding) -> str:
    """From the study's wording.toml, whose sentences see the finding's criteria and details by name."""
    words = words_for(study, finding.id, claim)
    if words is None:
        return plainly(claim, finding)
    written = words.get(finding.verdict) or _FALLBACKS[finding.verdict].replace("{topic}", words["topic"])
    values = {name: result.value for name, result in finding.criteria.items()} | finding.details
    subject = (claim.subject or "").replace("_", " ")
    text = _template(written).render(values | {"finding": finding, "claim": claim, "subject": subject})
    return " ".join(text.split())


def plainly(claim: Claim, finding: Finding) -> str:
    """For a claim that has no wording."""
    return f"The claim “{claim.statement.rstrip('.')}” is {finding.verdict}."


def words_for(study: Study, id: str, claim: Claim) -> dict[str, str] | None:
    written = wording_of(study)["claims"]
    general = id.removesuffix(claim.subject) + "{}" if claim.subject else id
    return written.get(id) or written.get(general)


@cache
def wording_of(study: Study) -> dict[str, Any]:
    return study.read("wording")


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
