"""Asks every shifted prompt, and keeps where its last token lies on the face at each depth."""

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks import cycles, questions
from caseback.clocks.face import Face
from caseback.clocks.schema import checked
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.trials import Activation, Site


def cost(setup: Setup, shape: Shape) -> float:
    table = _shifted(setup)
    return 0 if table.empty else cycles.work(table, shape)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """`point` [prompt, depth, 2] is in the face's plane. `second_only`: it answers a second step alone."""
    cycles.check(setup)
    table = _shifted(setup)
    if table.empty:
        raise UnsupportedError("No cycle has a wording for any shift.")
    quizzes = questions.quizzes(model, table)
    points = np.zeros((len(table), model.blocks + 1), dtype=complex)
    correct, second_only = np.zeros((2, len(table)), dtype=bool)
    said = np.full(len(table), "", dtype=object)
    reads = [Activation(Site("state", depth)) for depth in range(model.blocks + 1)]
    for name, cycle in checked(setup.stimuli["cycles"]).items():
        face = Face.of(setup.captures["faces"], name)
        # One set of examples at a time, so that only its states are ever held.
        for (index, _), own in table[table.cycle == name].groupby(["format", "draw"], sort=False):
            values, twice = cycle.spelt(index), own[own.steps.str.contains("+", regex=False)]
            seconds = (twice.start + [cycles.parts(steps)[1] for steps in twice.steps]) % len(values)
            wanted = [*own.answer.items(), *((row, values[value]) for row, value in seconds.items())]
            wanted.sort(key=lambda check: check[0])  # The checks of one prompt share its work.
            checks = [questions.Check(quizzes[row], value) for row, value in wanted]
            got = dict(zip(wanted, questions.replies(model, checks, reads), strict=True))
            answers = [got[check] for check in own.answer.items()]
            states = np.stack([np.concatenate(reply.reads) for reply in answers])
            points[own.index] = face.points(cycles.centred(states, own))
            correct[own.index] = [reply.correct for reply in answers]
            said[own.index] = [reply.said for reply in answers]
            second_only[twice.index] = [got[row, values[value]].correct for row, value in seconds.items()]
    return xr.Dataset(
        {name: ("prompt", table[name].to_numpy()) for name in table.columns.drop("text")}
        | prompt_variables([quiz.prompt for quiz in quizzes])
        | {"correct": ("prompt", correct), "said": ("prompt", said), "second_only": ("prompt", second_only)}
        | {"point": (("prompt", "depth", "axis"), np.stack([points.real, points.imag], -1, dtype=np.float32))}
    )


def _shifted(setup: Setup) -> pd.DataFrame:
    table = cycles.items(setup)
    return table[table.steps != "0"].reset_index(drop=True)
