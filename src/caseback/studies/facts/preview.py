"""What a user's relations must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from caseback.claims.plan import StudyPlan
from caseback.errors import CasebackError
from caseback.inputs.checking import Table
from caseback.store.setup import Setup
from caseback.studies.facts import design
from caseback.studies.previews import Items, Template, Text, as_answer, in_place, listed, longest, mentions

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens


class Relation(Table):
    """A relation as a user may write it in a plan."""

    template: Template
    rewordings: Annotated[list[Template], Field(max_length=100)] = []
    facts: Annotated[list[Annotated[list[Text], Field(min_length=2, max_length=2)]], Field(min_length=2)]


TABLES = {"relations": dict[str, Relation]}


def check(plan: StudyPlan) -> None:
    """Refuses an even window, a hand-off that cannot be found, and a subject given twice."""
    if plan.settings["window"] % 2 == 0:
        raise CasebackError("facts.settings.window: A window is centred on its block. Give an odd number.")
    rule = plan.claims["facts.handoff"].parameters
    if not (rule["lookback"] >= 1 and 0 < rule["recovery"] <= 1):
        raise CasebackError(
            "facts.handoff needs a lookback of 1 or more, and a recovery above 0 and at most 1."
        )
    for name, relation in plan.stimuli["relations"].items():
        if len({subject for subject, _ in relation["facts"]}) < len(relation["facts"]):
            raise CasebackError(f"facts.relations.{name}: A subject is there twice. Keep one.")


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """Each relation's subjects and answers in tokens, with warnings of leaks and too few subjects."""
    table, relations = design.subjects(setup), setup.stimuli_as(design.Stimuli).relations
    paired = table.name[design.pairs(table, setup.settings_as(design.Settings).pairs).ravel()].nunique()
    gate = setup.claims["facts.handoff"].gates["subjects"]
    few = [f"Only {paired} subjects are in pairs, and the claims need {gate.requirement}. Give more facts."]
    for index, (name, rows) in enumerate(table.groupby("relation", sort=False)):
        relation = relations[name]
        warnings = few if index == 0 and not gate.met_by(paired) else []
        if not rows.suffix.iloc[0]:
            warnings = [*warnings, "The subject ends the prompt, so there is no hand-off to find."]
        subjects = [in_place(tokens, relation.template, subject) for subject in rows.name]
        yield Items(f"subjects of “{name}” ({len(rows)} of {len(relation.facts)})", subjects, warnings)
        asked = list(zip(rows.text, rows.answer, strict=True))
        answers = [as_answer(tokens, text, answer) for text, answer in asked]
        leaks = [answer for text, answer in asked if mentions(text, answer)]
        warnings = [f"Leak: the prompt already holds the answer for {listed(leaks)}."] if leaks else []
        yield Items(f"answers of “{name}”", answers, warnings, longest(tokens, map(" ".join, asked)))
