"""Reads the last token's state, at every depth, for each plain statement of each value."""

import xarray as xr

from caseback.clocks import cycles, questions
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape


def cost(setup: Setup, shape: Shape) -> float:
    cycles.check(setup)
    return cycles.work(cycles.items(setup, [0]), shape)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    cycles.check(setup)
    return questions.read(model, cycles.items(setup, [0]))


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The same prompts in the same order."""
    prompts = [quiz.prompt for quiz in questions.quizzes(model, cycles.items(setup, [0]))]
    return xr.Dataset({"state": model.states(prompts).variable})
