"""What a user's tasks and heads must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from caseback.claims.plan import StudyPlan
from caseback.errors import CasebackError
from caseback.formats import counted, printable
from caseback.inputs.checking import nearest
from caseback.inputs.plans import blaming
from caseback.maths.intervals import FEWEST_ITEMS, Estimate
from caseback.store.setup import Setup
from caseback.studies.heads import Head
from caseback.studies.previews import Items, Tokenised
from caseback.studies.trace import design
from caseback.tasks.built_in import written_pairs
from caseback.tasks.context import perfect
from caseback.tasks.judging import foreign_ids
from caseback.tasks.schema import Task, shown, tasks

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens
    from caseback.tasks.sample import Sample
    from caseback.trials.score import Ids

TABLES = {"tasks": dict[str, Task], "head_sets": dict[str, design.HeadSet]}
_SHOWN = 3  # pairs of a task, and answers of a list


def check(plan: StudyPlan) -> None:
    """Refuses a share above 1, a wording that cannot be filled, and heads or a task that are misnamed."""
    setup = Setup(plan)
    for name in ("head_share", "neuron_share"):
        if plan.settings[name] > 1:
            raise CasebackError(f"trace.settings.{name}: It is a share. Give a number of at most 1.")
    for name, task in tasks(setup).items():
        with blaming(f"trace.tasks.{name}"):
            written_pairs(task, setup.rng(name))
    for name, head_set in design.head_sets(setup).items():
        if head_set.task not in plan.stimuli["tasks"]:
            remedy = nearest(head_set.task, plan.stimuli["tasks"])
            raise CasebackError(f"trace.head_sets.{name}: There is no task {head_set.task!r}. {remedy}")
        for head in head_set.heads:
            Head.named(head)


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """With units that recover the whole gap in every pair."""
    about = {f"trace.{kind}.{name}": name for name in tasks(setup) for kind in ("heads", "neurons")}
    about |= {f"trace.named.{name}": named.task for name, named in design.head_sets(setup).items()}
    return {id: {"recovery": perfect(setup, task)} for id, task in about.items()}


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """Each task's halves, with its first pairs in tokens: the source, the target, and then the answers."""
    from caseback.tasks.sample import draw  # It loads torch, which checking a plan must not.

    def labelled(ids: Ids) -> Tokenised:
        return tokens.text(ids), tuple(map(tokens.label, ids))

    for name in tasks(setup):
        sample = draw(tokens, setup, name, setup.settings_as(design.Settings).pairs)
        halves = f"{len(sample.choosing.pairs)} to choose, {len(sample.judging.pairs)} to judge"
        longest = max((len(p.ids) for m in sample.matches for p in (m.source, m.target)), default=0)
        yield Items(f"pairs of “{name}” ({halves})", [], list(_warnings(sample, setup, name)), longest)
        for number, match in enumerate(sample.matches[:_SHOWN], 1):
            every = (
                match.source.ids,
                match.target.ids,
                *match.score.source[:_SHOWN],
                *match.score.target[:_SHOWN],
            )
            yield Items(f"pair {number} and its answers", list(map(labelled, every)))


def _warnings(sample: Sample, setup: Setup, name: str) -> Iterator[str]:
    gate = setup.claims[f"trace.heads.{name}"].gates["pairs"]
    smaller = min(len(sample.choosing.pairs), len(sample.judging.pairs))
    if not gate.met_by(smaller):
        yield (
            f"The smaller half has {counted(smaller, 'pair')}, and the claims need {gate.requirement}. "
            "Give more pairs that share no prompt and no group."
        )
    if 0 < (groups := len(np.unique(sample.judging.groups))) < FEWEST_ITEMS:
        yield f"The held-out pairs are in {counted(groups, 'group')}, and a bound needs {FEWEST_ITEMS}."
    if sample.left_out:
        first = sample.left_out[0]
        yield printable(
            f"{counted(len(sample.left_out), 'pair')} left out, such as {first.content}: {first.reason}"
        )
    if sample.token_ids:
        sources = [shown(pair.source_answer) for pair in sample.pairs]
        yield foreign_ids(sources, [shown(pair.target_answer) for pair in sample.pairs])
