"""All of a claim's study but its function: what a reviewer, who has only the saved plan, can rebuild."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NoReturn

import pandas as pd

from caseback.claims.findings import Finding
from caseback.claims.plan import Claim, StudyPlan
from caseback.errors import CasebackError
from caseback.hypotheses.analysis import Tables, analyse
from caseback.hypotheses.figure import MOST_DOTS, figures
from caseback.studies.notes import Notes
from caseback.studies.study import Analysis, Setup, Study, Wording

if TYPE_CHECKING:
    from caseback.model.model import Model

SUITE = "claim"

# The user's words come in as values, and are never read as a template.
_RESULT = """Over {{ finding.n | number }} {{ claim.unit }}
{%- if values != finding.n %} with {{ values | number }} values{% endif %},
the {{ claim.statistic }} is {{ mean | number }}
{%- set needed = claim.criteria.mean.requirement %}
{%- if needed %}, where the claim asks for {{ needed }}{% endif %}.
{% if finding.null is not none %}The {{ "hardest" if finding.controls | length > 1 }} control gives
{{ finding.null | number }}.{% endif %}"""
_VERDICTS = {"supported": "holds", "refuted": "does not hold", "inconclusive": "is not settled"}
_SECTION = """{% from "page/parts.html" import claim, figure %}
{% call figure(tables.name) %}
Each dot is one item.
{% if tables.evidence.values | length > MOST %}A row shows MOST of them, evenly spaced by rank.{% endif %}
{% if tables.evidence.groups %}The interval counts groups of items.{% endif %}
{% if tables.evidence.controls %}A control's dots are averaged over its draws. The values must be
{{ "smaller" if tables.claim.parameters.smaller else "larger" }} than each control.{% endif %}
{% endcall %}
{{ claim(tables.name) }}""".replace("MOST", str(MOST_DOTS))
_METHOD = """The function returned a value for each item, and the estimate is their mean. To beat a control, \
the values must pass a paired sign-flip test across the items, or across their groups. If the control has \
several draws, the mean must also stand out from the draws' means: by its rank among 19 or more, and \
otherwise by exceeding them all and passing a t prediction test that allows for skew. The p-value is the \
larger of the two."""
_LIMITS = """The author's function chose the items, the measure and the controls. Caseback judges the \
numbers that it returned, and cannot tell whether they bear on the statement: read the code for that."""


def study_of(name: str, claim: Claim) -> Study:
    """The study of this one claim, which can analyse and present its evidence, but not gather it."""
    words = dict.fromkeys(_VERDICTS, _RESULT) | {
        "untestable": "This model gives no fair test of the claim.",
        "plain": {verdict: f"“{{{{ claim.statement }}}}” {said}." for verdict, said in _VERDICTS.items()},
        "numbers": {"values": "the values that the function returned"},
    }
    wording = Wording(method=_METHOD, limits=_LIMITS, claims={name: words})
    return Study(
        name,
        {name: claim},
        _no_function,
        analyse,
        reusable=False,  # A function may read anything.
        wording=wording,
        figures=figures,
        notes=_notes,
        section=_SECTION,
        suite=SUITE,
    )


def rebuilt(name: str, plan: StudyPlan) -> Study | None:
    """The study of a saved plan, if `caseback.claim` made it."""
    is_ours = plan.suite == SUITE and list(plan.claims) == [name] and plan.claims[name].controls_from_code
    return study_of(name, plan.claims[name]) if is_ours else None


def _no_function(model: "Model", setup: Setup) -> NoReturn:
    raise CasebackError("A saved run does not hold a claim's function. Pass the function to caseback.run.")


def _notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    evidence = analysis.tables.evidence
    columns = {"text": evidence.labels, "value": evidence.values}
    groups = {"group": evidence.groups} if evidence.groups else {}
    controls = {f"control: {name}": draws.mean(0) for name, draws in evidence.controls.items()}
    return Notes(prompts={analysis.tables.name: pd.DataFrame({**columns, **groups, **controls})})
