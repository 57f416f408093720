"""A finding as a sentence."""

from jinja2 import Environment, StrictUndefined

from caseback.report import formats
from caseback.runs.analysis import Outcome

FILTERS = {
    name: getattr(formats, name)
    for name in ("number", "percent", "degrees", "probability", "interval", "counted", "token", "printable")
}
# Used where a claim has no sentence of its own for the verdict. `topic` begins with "whether".
_FALLBACKS = {
    "refuted": "On {topic}, the measurements say no.",
    "inconclusive": "The measurements do not settle {topic}.",
    "untestable": "This model gives no fair test of {topic}.",
}
_TEXT = Environment(undefined=StrictUndefined)  # The page escapes the result.
_TEXT.filters.update(FILTERS)


def headline(outcome: Outcome, id: str) -> str:
    """From the study's wording.toml, whose sentences see the finding's criteria and details by name."""
    finding, claim = outcome.findings[id], outcome.plan.claims[id]
    written = outcome.study.read("wording")["claims"]
    general = id.removesuffix(claim.subject) + "{}" if claim.subject else id
    words = written.get(id) or written[general]
    sentence = words.get(finding.verdict) or _FALLBACKS[finding.verdict].replace("{topic}", words["topic"])
    values = {name: result.value for name, result in finding.criteria.items()} | finding.details
    subject = (claim.subject or "").replace("_", " ")
    text = _TEXT.from_string(sentence).render(
        values | {"finding": finding, "claim": claim, "subject": subject}
    )
    return " ".join(text.split())
