"""Asks in each language, and keeps where the last token lies on the English face and on its own."""

from functools import partial

import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, questions, selection
from caseback.clocks.face import Face, points_variable
from caseback.clocks.steps import PLAIN
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.parts import Parts
from caseback.store.prompts import joined
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.languages import design

SLOWDOWN = Slowdown(batched=1, reference=7.7)


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack: the mean of the model's and the twin's, as a run counts both."""
    total = 0.0
    for language in design.comparable(setup).values():
        speaking = design.speaking(setup, language)
        total += costs.screened_work(speaking, design.lines(setup, language), shape)
        total += costs.work(speaking, design.lines(setup, language, [0]), shape)
    return total / 2


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The prompts, with `point` [prompt, depth, 2] on the English face and `own_point` on their own."""
    table = design.items(setup)
    if table.empty:
        raise UnsupportedError("None of the plan's cycles is given in another language.")
    # One cycle in one language at a time, so that only its states are ever held.
    tables = (prompts for _, prompts in table.groupby(["language", "cycle"], sort=False))
    return joined(setup.parts.each(partial(_placed, model, setup), tables))


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The plain prompts' whole `state` [prompt, depth, width], as the twin's English face is not at hand."""
    stated = design.items(setup, [0]).groupby("language", sort=False)
    return joined([questions.read(model, prompts, setup.parts) for _, prompts in stated])


def _placed(model: Model, setup: Setup, table: pd.DataFrame) -> xr.Dataset:
    read = selection.screened(
        table, lambda some: questions.read(model, some, Parts()), setup.settings["accuracy"]
    )
    asked, states = cycles.table_of(read), read.state.values
    plain, centred = (asked.steps == PLAIN).to_numpy(), cycles.centred(states, asked)
    read["point"] = points_variable(Face.of(setup.captures["faces"], table.cycle.iloc[0]).points(centred))
    read["own_point"] = points_variable(Face(asked, states).only(plain).points(centred))
    return read.drop_vars("state")
