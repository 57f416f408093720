"""What a user's hypotheses must look like, and what a dry run shows of them and of the pairs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caseback.claims.plan import StudyPlan
from caseback.claims.verdict import ALPHA
from caseback.errors import CasebackError
from caseback.formats import counted, printable
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.circuit.design import OtherTask, Settings
from caseback.studies.circuit.hypotheses import Hypothesis, hypotheses, refuse_unknown_tasks
from caseback.studies.previews import Items
from caseback.tasks.context import perfect
from caseback.tasks.schema import task_names

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

TABLES = {"hypotheses": dict[str, Hypothesis], "other_task": OtherTask}
MOST_SHARE = 0.5  # Two random circuits of more than half of the edges are mostly the same.


def check(plan: StudyPlan) -> None:
    """Refuses a share that is no share, and a hypothesis about no task."""
    for name, most in (("share", MOST_SHARE), ("least_preferred", 1)):
        if plan.settings[name] > most:
            raise CasebackError(f"circuit.settings.{name}: It is a share. Give a number of at most {most}.")
    refuse_unknown_tasks(plan.stimuli)


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """With a circuit that does the whole task, and is found each time."""
    cases = {}
    about = [("", name, name) for name in task_names(setup)]
    about += [("own_", name, hypothesis.task) for name, hypothesis in hypotheses(setup.stimuli).items()]
    for prefix, name, task in about:
        whole = perfect(setup, task)
        cases[f"circuit.{prefix}enough.{name}"] = {"faithfulness": whole, "error": perfect(setup, task, 0)}
        cases[f"circuit.{prefix}needed.{name}"] = {"lost": whole, "specific": whole}
        if not prefix:
            cases[f"circuit.stable.{name}"] = {"shared": perfect(setup, task, is_share=True)}
    return cases


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """How many of each task's pairs a circuit can use, and the hypotheses. `trace` shows the tokens."""
    from caseback.tasks.sample import draw  # It loads torch, which checking a plan must not.

    settings = setup.settings_as(Settings)
    for name in task_names(setup):
        sample = draw(tokens, setup, name, settings.pairs, complete=True)
        choosing, judging = len(sample.choosing.pairs), len(sample.judging.pairs)
        warnings = []
        if sample.left_out:
            first, count = sample.left_out[0], counted(len(sample.left_out), "pair")
            warnings.append(printable(f"{count} left out, such as {first.content}: {first.reason}"))
        if min(choosing, judging) < settings.least_pairs:
            warnings.append(f"A circuit is sought only with {settings.least_pairs} pairs in each half.")
        if 1 / (settings.draws + 1) > ALPHA:
            warnings.append(f"With {counted(settings.draws, 'draw')}, no control can be beaten at {ALPHA}.")
        longest = max((len(match.source.ids) for match in sample.matches), default=0)
        yield Items(f"pairs of “{name}” ({choosing} to choose, {judging} to judge)", [], warnings, longest)
    for name, hypothesis in hypotheses(setup.stimuli).items():
        count = (
            counted(len(hypothesis.heads), "head")
            if hypothesis.heads
            else counted(len(hypothesis.edges), "edge")
        )
        yield Items(f"the hypothesis “{name}” ({count}, for “{hypothesis.task}”)", [])
