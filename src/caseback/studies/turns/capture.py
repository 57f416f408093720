"""Asks every shifted prompt, and keeps where its last token lies on the face at each depth."""

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, examples, questions, selection
from caseback.clocks.face import Face, points_variable
from caseback.clocks.questions import AnswerCheck, Question
from caseback.clocks.schema import cycles_of
from caseback.clocks.steps import PLAIN, is_double, parts
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.prompts import joined
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.trials import Activation, Site

SLOWDOWN = Slowdown(batched=1.8, reference=12)


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack: the mean of the model's and the twin's, as a run counts both."""
    model = costs.screened_work(setup, _shifted_lines(setup), shape)
    return (model + costs.work(setup, _twins_lines(setup), shape)) / 2


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The shifted prompts, with whether each is `correct` and its `point` [prompt, depth, 2] on the face.

    `second_only` [prompt] is whether a prompt with two steps gets the answer to its second step alone.
    `selection.screened` says which prompts are asked.
    """
    examples.refuse_leaks(setup)
    table = cycles.with_examples(setup, _shifted_lines(setup))
    if table.empty:
        raise UnsupportedError("No cycle has a wording for any shift.")
    known = cycles_of(setup)
    faces = {name: Face.of(setup.captures["faces"], name) for name in known}

    def placed(prompts: pd.DataFrame) -> xr.Dataset:
        name, index, asked = (
            prompts.cycle.iloc[0],
            prompts["format"].iloc[0],
            questions.tokenised(model, prompts),
        )
        outcomes, states = _answered(model, prompts, asked, known[name].spelt(index))
        points = faces[name].points(cycles.centred(states, prompts))
        return questions.listed(prompts.join(outcomes), asked).assign(point=points_variable(points))

    def ask(some: pd.DataFrame) -> xr.Dataset:
        # One set of examples at a time, so that only its states are ever held.
        sets = (prompts for _, prompts in some.groupby([*cycles.WORDING, "draw"], sort=False))
        return joined(setup.parts.each(placed, sets))

    accuracy = setup.settings["accuracy"]
    return joined(
        [selection.screened(prompts, ask, accuracy) for _, prompts in table.groupby("cycle", sort=False)]
    )


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """A few prompts with a shift of one, and their whole `state` [prompt, depth, width].

    The twin's face is not at hand until the analysis.
    """
    table = cycles.with_examples(setup, _twins_lines(setup))
    return xr.Dataset() if table.empty else questions.read(model, table, setup.parts)


def _twins_lines(setup: Setup) -> pd.DataFrame:
    lines = cycles.lines(setup, [1])
    wordings = lines[["cycle", *cycles.WORDING]].drop_duplicates()
    # The twin's step is only shown beside the model's, with no interval, so a few wordings serve.
    return lines.merge(wordings.groupby("cycle").head(1 if setup.plan.quick else 4))


def _shifted_lines(setup: Setup) -> pd.DataFrame:
    lines = cycles.lines(setup)
    return lines[lines.steps != PLAIN]


def _answered(
    model: Model, table: pd.DataFrame, asked: list[Question], values: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """What the model made of each row of `table`, and its last token's states [row, depth, width]."""
    checks = []  # Those of one prompt are together, so that they share its work.
    for question, row in zip(asked, table.itertuples(), strict=True):
        checks.append(AnswerCheck(question, row.answer))
        if is_double(row.steps):
            _, second = parts(row.steps)
            checks.append(AnswerCheck(question, values[(row.start + second) % len(values)]))
    reads = [Activation(Site("state", depth)) for depth in range(model.blocks + 1)]
    replies = iter(questions.replies(model, checks, reads))
    outcomes, states = [], []
    for steps in table.steps:
        reply = next(replies)
        second_only = next(replies).correct if is_double(steps) else False
        outcomes.append({"correct": reply.correct, "said": reply.said, "second_only": second_only})
        states.append(np.concatenate(reply.reads))
    return pd.DataFrame(outcomes, index=table.index), np.stack(states)
