"""Asks in each language, and keeps where the last token lies on the English face and on its own."""

from functools import partial

import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, questions
from caseback.clocks.face import Face, points_variable
from caseback.clocks.steps import PLAIN
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.parts import Parts
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.languages import design

SLOWDOWN = Slowdown(batched=1, reference=7.7)


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack: the mean of the model's and the twin's, as a run counts both."""
    total = 0.0
    for language in design.comparable(setup).values():
        speaking = design.speaking(setup, language)
        total += costs.work(speaking, design.lines(setup, language), shape)
        total += costs.work(speaking, design.lines(setup, language, [0]), shape)
    return total / 2


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The prompts, with `point` [prompt, depth, 2] on the English face and `own_point` on their own."""
    table = design.items(setup)
    if table.empty:
        raise UnsupportedError("None of the plan's cycles is given in another language.")
    # One cycle in one language at a time, so that only its states are ever held.
    tables = (own for _, own in table.groupby(["language", "cycle"], sort=False))
    return _joined(setup.parts.each(partial(_placed, model, setup.captures["faces"]), tables))


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The plain prompts' whole `state` [prompt, depth, width], as the twin's English face is not at hand."""
    stated = design.items(setup, [0]).groupby("language", sort=False)
    return _joined([questions.read(model, own, setup.parts) for _, own in stated])


def _placed(model: Model, faces: xr.Dataset, table: pd.DataFrame) -> xr.Dataset:
    read = questions.read(model, table, Parts())
    states, plain = read.state.values, (table.steps == PLAIN).to_numpy()
    centred = cycles.centred(states, table)
    read["point"] = points_variable(Face.of(faces, table.cycle.iloc[0]).points(centred))
    read["own_point"] = points_variable(Face(table[plain], states[plain]).points(centred))
    return read.drop_vars("state")


def _joined(parts: list[xr.Dataset]) -> xr.Dataset:
    longest = max(part.sizes["prompt_token"] for part in parts)
    padded = [
        part.pad(prompt_token=(0, longest - part.sizes["prompt_token"]), constant_values=-1) for part in parts
    ]
    return xr.concat(padded, "prompt")
