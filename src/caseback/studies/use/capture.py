"""Edits the last token's state of prompts that the model answers, and records what it then says."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pandas as pd
import xarray as xr

from caseback.clocks import cycles, questions
from caseback.clocks.hands import Hands
from caseback.clocks.schema import checked
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.studies.use import design
from caseback.studies.use.edits import Editor, Push
from caseback.trials import Prompt


@dataclass(frozen=True)
class Round:
    """The trials on the prompts that share one set of examples."""

    table: pd.DataFrame
    prompts: list[Prompt]
    trials: pd.DataFrame  # `row` counts within `table`
    checks: list[
        list[questions.Check]
    ]  # for each trial: its target and, except in curves, the unedited answer


def cost(setup: Setup, shape: Shape) -> float:
    """What is edited depends on what the model answers. This is for the plain prompts and shifts of one."""
    settings = setup.settings
    few_shot = {"draws": 1 if setup.plan.quick else 3, "examples": 5}
    table = cycles.items(Setup(setup.plan.model_copy(update={"settings": few_shot})), [0, 1])
    nodes = 1 + cycles.answer_lengths(table)
    judged_edits = len(design.EDITS["span"]) + len(design.EDITS["circle"])
    judged = (2 * nodes - 1).sum() * settings["targets"] * judged_edits
    curve_edits = settings["curve_trials"] * (shape.blocks + 1) * len(design.EDITS["curve"])
    curves = nodes.groupby(table.cycle).mean().sum() * curve_edits
    edited = judged * (1 - settings["depth"] + shape.unembedding) + curves * (0.5 + shape.unembedding)
    return float(2 * cycles.work(table, shape) + edited)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Prompts, and trials with the `row` of theirs. Both are absent if the model answers nothing.

    An `outcome` is "followed", "unchanged" or "other"; the curves tell only "followed" from "missed".
    """
    tables, trials = [], []
    prompts: list[Prompt] = []
    for own in rounds(model, setup):
        replies = iter(questions.replies(model, [check for checks in own.checks for check in checks]))
        outcomes = [_outcome(*(r.correct for r in islice(replies, len(checks)))) for checks in own.checks]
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
    """Lazily, since each trial carries a vector as wide as the model."""
    for name, cycle in checked(setup.stimuli["cycles"]).items():
        hands = Hands.of(setup, name)
        passing = design.passing_prompts(hands, setup.settings["accuracy"])
        planned = design.trials(hands, passing, setup.settings, setup.rng(f"targets {name}"))
        editor = Editor(hands.face, setup.rng(f"controls {name}"))
        for (index, _), table in passing.groupby(["format", "draw"]):
            trials = planned[planned.row.isin(table.index)]
            if len(trials):
                own = trials.assign(row=table.index.get_indexer(trials.row))
                yield _round(model, editor, cycle.spelt(index), table.reset_index(drop=True), own)


def _round(
    model: Model, editor: Editor, values: list[str], table: pd.DataFrame, trials: pd.DataFrame
) -> Round:
    quizzes = questions.quizzes(model, table)
    prompts = [quiz.prompt for quiz in quizzes]
    states = model.states(prompts).values
    centred, answers = cycles.centred(states, table), [values.index(answer) for answer in table.answer]
    checks, sizes = [], []
    for row, test, kind, depth, k in trials.itertuples(index=False):
        edits, size = editor.edits(kind, Push(states[row], centred[row], answers[row], k), depth)
        asked = [(answers[row] + k) % len(values)] + ([] if test == "curve" else [answers[row]])
        checks.append([questions.Check(quizzes[row], values[value], edits) for value in asked])
        sizes.append(size)
    return Round(table, prompts, trials.assign(size=sizes), checks)


def _outcome(followed: bool, unchanged: bool | None = None) -> str:
    if followed:
        return "followed"
    return "missed" if unchanged is None else "unchanged" if unchanged else "other"
