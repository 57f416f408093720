"""Asks in each language, and keeps where the last token lies on the English face and on its own."""

import xarray as xr

from caseback.clocks import costs, cycles, questions
from caseback.clocks.face import Face, points_variable
from caseback.clocks.steps import PLAIN
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape
from caseback.studies.languages import design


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
    parts = []
    # One language at a time, so that only its states are ever held.
    for (_, name), own in table.groupby(["language", "cycle"], sort=False):
        read = questions.read(model, own)
        states, plain = read.state.values, (own.steps == PLAIN).to_numpy()
        centred = cycles.centred(states, own)
        read["point"] = points_variable(Face.of(setup.captures["faces"], name).points(centred))
        read["own_point"] = points_variable(Face(own[plain], states[plain]).points(centred))
        parts.append(read.drop_vars("state"))
    return _joined(parts)


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The plain prompts' whole `state` [prompt, depth, width], as the twin's English face is not at hand."""
    stated = design.items(setup, [0]).groupby("language", sort=False)
    return _joined([questions.read(model, own) for _, own in stated])


def _joined(parts: list[xr.Dataset]) -> xr.Dataset:
    longest = max(part.sizes["prompt_token"] for part in parts)
    padded = [
        part.pad(prompt_token=(0, longest - part.sizes["prompt_token"]), constant_values=-1) for part in parts
    ]
    return xr.concat(padded, "prompt")
