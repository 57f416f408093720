"""What a user's relations must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from caseback.claims.plan import StudyPlan
from caseback.errors import CasebackError
from caseback.inputs.checking import Table
from caseback.maths import intervals
from caseback.maths.intervals import Estimate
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
    for id in design.claims_by_relation(plan.claims, "facts.handoff").values():
        rule = plan.claims[id].parameters
        if not (rule["lookback"] >= 1 and 0 < rule["recovery"] <= 1):
            raise CasebackError(f"{id} needs a lookback of 1 or more, and a recovery above 0 and at most 1.")
    for name, relation in plan.stimuli["relations"].items():
        if len({subject for subject, _ in relation["facts"]}) < len(relation["facts"]):
            raise CasebackError(f"facts.relations.{name}: A subject is there twice. Keep one.")


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """Every patch recovers all, and no answer survives without the mover."""
    paired, best = _paired(setup), {}
    for id, claim in setup.claims.items():
        subjects = paired.name[paired.relation == claim.subject] if claim.subject else paired.name
        if count := subjects.nunique():
            best[id] = dict.fromkeys(
                claim.criteria.keys() & {"held", "recovery"}, intervals.mean(np.ones(count))
            )
    if len(paired):
        reworded = any(
            relation.rewordings for relation in setup.stimuli_as(design.Stimuli).relations.values()
        )
        items = (paired.wording if reworded else paired.name).nunique()
        best["facts.bottleneck"] = {"kept": intervals.proportion(np.zeros(items))}
    return best


def _paired(setup: Setup) -> pd.DataFrame:
    table = design.subjects(setup)
    return table.iloc[np.unique(design.pairs(table, setup.settings_as(design.Settings).pairs))]


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """Each relation's subjects and answers in tokens, with warnings of leaks and too few subjects."""
    table, relations = design.subjects(setup), setup.stimuli_as(design.Stimuli).relations
    paired, claims = _paired(setup), design.claims_by_relation(setup.claims, "facts.handoff")
    for name, rows in table.groupby("relation", sort=False):
        relation, gate, warnings = relations[name], setup.claims[claims[name]].gates["subjects"], []
        if not gate.met_by(count := (paired.relation == name).sum()):
            warnings = [
                f"Only {count} subjects are paired, and its claims need {gate.requirement}. Give more facts."
            ]
        if not rows.suffix.iloc[0]:
            warnings = [*warnings, "The subject ends the prompt, so there is no hand-off to find."]
        subjects = [in_place(tokens, relation.template, subject) for subject in rows.name]
        yield Items(f"subjects of “{name}” ({len(rows)} of {len(relation.facts)})", subjects, warnings)
        asked = list(zip(rows.text, rows.answer, strict=True))
        answers = [as_answer(tokens, text, answer) for text, answer in asked]
        leaks = [answer for text, answer in asked if mentions(text, answer)]
        warnings = [f"Leak: the prompt already holds the answer for {listed(leaks)}."] if leaks else []
        yield Items(f"answers of “{name}”", answers, warnings, longest(tokens, map(" ".join, asked)))
