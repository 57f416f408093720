"""Edits the last token's state of prompts that the model answers, and records what it then says."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, questions
from caseback.clocks.hands import Hands
from caseback.clocks.questions import Check, Reply
from caseback.clocks.schema import FewShot, cycles_of
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.studies.use import design
from caseback.studies.use.design import Settings
from caseback.studies.use.edits import Editor, Push
from caseback.studies.use.kinds import BY_NAME, EDITS
from caseback.trials import Prompt


@dataclass(frozen=True)
class Round:
    """The trials on the prompts that share one set of examples."""

    table: pd.DataFrame
    prompts: list[Prompt]
    trials: pd.DataFrame  # `row` counts within `table`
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
    tables, trials = [], []
    prompts: list[Prompt] = []
    for own in rounds(model, setup):
        replies = iter(questions.replies(model, [check for checks in own.checks for check in checks]))
        outcomes = [_outcome(*islice(replies, len(checks))) for checks in own.checks]
        trials.append(own.trials.assign(row=own.trials.row + len(prompts), outcome=outcomes))
        tables.append(own.table.drop(columns="text"))
        prompts += own.prompts
    if not prompts:
        return xr.Dataset()
    return xr.Dataset(
        prompt_variables(prompts)
        | {name: ("prompt", column.to_numpy()) for name, column in pd.concat(tables).items()}
        | {name: ("trial", column.to_numpy()) for name, column in pd.concat(trials).items()}
    )


def rounds(model: Model, setup: Setup) -> Iterator[Round]:
    """The study's trials. They are made lazily, since each trial carries a vector as wide as the model."""
    settings = setup.settings_as(Settings)
    for name, cycle in cycles_of(setup).items():
        hands = Hands.of(setup, name)
        passing = design.passing_prompts(hands, settings.accuracy)
        planned = design.trials(hands, passing, settings, setup.rng(f"targets {name}"))
        editor = Editor(hands.face, setup.rng(f"controls {name}"))
        for (index, *_), table in passing.groupby([*cycles.WORDING, "draw"]):
            trials = planned[planned.row.isin(table.index)]
            if len(trials):
                own = trials.assign(row=table.index.get_indexer(trials.row))
                yield _round(model, editor, cycle.spelt(index), table.reset_index(drop=True), own)


def _usual_settings(setup: Setup) -> FewShot:
    """Those of `turns`, whose prompts are edited. A study is not told another's."""
    if setup.plan.format == 1:
        return FewShot(draws=1 if setup.plan.quick else 3, examples=5)
    return FewShot(wordings=6 if setup.plan.quick else 20, draws=1, examples=5)


def _round(
    model: Model, editor: Editor, values: list[str], table: pd.DataFrame, trials: pd.DataFrame
) -> Round:
    asked = questions.tokenised(model, table)
    prompts = [question.prompt for question in asked]
    states = model.states(prompts).values
    centred = cycles.centred(states, table)
    checks, sizes = [], []
    for trial in trials.itertuples():
        answer = values.index(table.answer[trial.row])
        push = Push(states[trial.row], centred[trial.row], answer, trial.k)
        edited = editor.edited(BY_NAME[trial.edit], push, trial.depth)
        wanted = [values[(answer + trial.k) % len(values)]]
        if trial.test != "curve":
            wanted.append(values[answer])
        checks.append([Check(asked[trial.row], value, edited.edits) for value in wanted])
        sizes.append(edited.size)
    return Round(table, prompts, trials.assign(size=sizes), checks)


def _outcome(target: Reply, unedited: Reply | None = None) -> str:
    if target.correct:
        return "followed"
    if unedited is None:
        return "missed"
    return "unchanged" if unedited.correct else "other"
