"""Edits the last token's state of prompts that the model answers, and records what it then says."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, questions
from caseback.clocks.hands import Hands
from caseback.clocks.questions import Check, Question, Reply
from caseback.clocks.schema import FewShot, cycles_of
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.use import design
from caseback.studies.use.design import Settings
from caseback.studies.use.edits import Editor, Push
from caseback.studies.use.kinds import BY_NAME, EDITS

SLOWDOWN = Slowdown(batched=1.5, reference=32)


@dataclass(frozen=True)
class _Planned:
    """The prompts that share one set of examples, and the trials to make on them."""

    editor: Editor
    values: list[str]
    table: pd.DataFrame
    asked: list[Question]
    trials: pd.DataFrame  # `row` counts within `table`


@dataclass(frozen=True)
class Round:
    """Those trials, with their edits made."""

    trials: pd.DataFrame
    checks: list[list[Check]]  # for each trial: its target and, except in curves, the unedited answer


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack.

    What is edited depends on what the model answers. This is for the plain prompts and shifts of one, with
    the built-in settings of `faces` and `turns`.
    """
    settings = setup.settings_as(Settings)
    few_shot = Setup(setup.plan.model_copy(update={"settings": _usual_settings(setup).model_dump()}))
    lines = cycles.lines(few_shot, [0, 1])
    nodes = 1 + costs.answer_lengths(lines)
    checked = (2 * nodes - 1).groupby([lines.cycle, lines["format"], lines.synonym])  # by wording
    prompts = (checked.size() * _usual_settings(setup).draws).clip(upper=settings.prompts)
    judged_edits = len(EDITS["span"]) + len(EDITS["circle"])
    judged = (checked.mean() * prompts).sum() * settings.targets * judged_edits
    curve_edits = settings.curve_trials * (shape.blocks + 1) * len(EDITS["curve"])
    curves = nodes.groupby(lines.cycle).mean().sum() * curve_edits
    edited = judged * (1 - settings.depth + shape.unembedding) + curves * (0.5 + shape.unembedding)
    return float(2 * costs.work(few_shot, lines, shape) + edited)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Prompts, and trials with the `row` of theirs. Both are absent if the model answers nothing.

    An `outcome` is "followed", "unchanged" or "other"; the curves tell only "followed" from "missed".
    """
    if not (plans := _planned(model, setup)):
        return xr.Dataset()
    found = xr.concat(setup.parts.each(partial(_played, model), _rounds(model, setup, plans)), "trial")
    firsts = np.cumsum([0, *(len(plan.table) for plan in plans[:-1])])
    trials = pd.concat(
        plan.trials.assign(row=plan.trials.row + first) for plan, first in zip(plans, firsts, strict=True)
    )
    table = pd.concat(plan.table.drop(columns="text") for plan in plans)
    return xr.Dataset(
        prompt_variables([question.prompt for plan in plans for question in plan.asked])
        | {name: ("prompt", column.to_numpy()) for name, column in table.items()}
        | {name: ("trial", column.to_numpy()) for name, column in trials.items()}
    ).assign(found)


def rounds(model: Model, setup: Setup) -> Iterator[Round]:
    """The study's trials. They are made lazily, since each trial carries a vector as wide as the model."""
    return _rounds(model, setup, _planned(model, setup))


def _planned(model: Model, setup: Setup) -> list[_Planned]:
    settings, plans = setup.settings_as(Settings), []
    for name, cycle in cycles_of(setup).items():
        hands = Hands.of(setup, name)
        passing = design.passing_prompts(hands, settings.accuracy)
        planned = design.trials(hands, passing, settings, setup.rng(f"targets {name}"))
        editor = Editor(hands.face, setup.rng(f"controls {name}"))
        for (index, *_), rows in passing.groupby([*cycles.WORDING, "draw"]):
            trials, table = planned[planned.row.isin(rows.index)], rows.reset_index(drop=True)
            if len(trials):
                own = trials.assign(row=rows.index.get_indexer(trials.row))
                plans.append(
                    _Planned(editor, cycle.spelt(index), table, questions.tokenised(model, table), own)
                )
    return plans


def _rounds(model: Model, setup: Setup, plans: list[_Planned]) -> Iterator[Round]:
    def unedited(plan: _Planned) -> xr.Dataset:
        return xr.Dataset({"state": model.states([question.prompt for question in plan.asked]).variable})

    # The edits are drawn outside the parts, and in order, since a cycle's rounds share their editor's draws.
    return map(_round, plans, [read.state.values for read in setup.parts.each(unedited, plans)])


def _usual_settings(setup: Setup) -> FewShot:
    """Those of `turns`, whose prompts are edited. A study is not told another's."""
    if setup.plan.format == 1:
        return FewShot(draws=1 if setup.plan.quick else 3, examples=5)
    return FewShot(wordings=6 if setup.plan.quick else 20, draws=1, examples=5)


def _round(plan: _Planned, states: np.ndarray) -> Round:
    """`states` [row of the table, depth, width] are those of the last token, unedited."""
    values, centred = plan.values, cycles.centred(states, plan.table)
    checks, sizes = [], []
    for trial in plan.trials.itertuples():
        answer = values.index(plan.table.answer[trial.row])
        push = Push(states[trial.row], centred[trial.row], answer, trial.k)
        edited = plan.editor.edited(BY_NAME[trial.edit], push, trial.depth)
        wanted = [values[(answer + trial.k) % len(values)]]
        if trial.test != "curve":
            wanted.append(values[answer])
        checks.append([Check(plan.asked[trial.row], value, edited.edits) for value in wanted])
        sizes.append(edited.size)
    return Round(plan.trials.assign(size=sizes), checks)


def _played(model: Model, own: Round) -> xr.Dataset:
    replies = iter(questions.replies(model, [check for checks in own.checks for check in checks]))
    outcomes = [_outcome(*islice(replies, len(checks))) for checks in own.checks]
    return xr.Dataset({"size": ("trial", own.trials["size"].to_numpy()), "outcome": ("trial", outcomes)})


def _outcome(target: Reply, unedited: Reply | None = None) -> str:
    if target.correct:
        return "followed"
    if unedited is None:
        return "missed"
    return "unchanged" if unedited.correct else "other"
