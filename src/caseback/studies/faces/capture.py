"""Reads the last token's state, at every depth, for each plain statement of each value."""

import xarray as xr

from caseback.methods.reading import answered, ask
from caseback.model.model import Model
from caseback.studies.faces import cycles
from caseback.studies.prompts import prompt_variables
from caseback.studies.study import Setup, Shape


def cost(setup: Setup, shape: Shape) -> float:
    return 24 * len(cycles.items(setup, [0]))


def capture(model: Model, setup: Setup) -> xr.Dataset:
    table = cycles.items(setup, [0])
    questions = ask(model, table.text, table.answer.tolist(), settle=True)
    prompts = [question.prompt for question in questions]
    return (
        answered(model, questions)
        .assign(state=model.states(prompts).variable, **prompt_variables(prompts))
        .assign({name: ("prompt", table[name].tolist()) for name in table.columns.drop("text")})
        .drop_vars("prompt")
    )


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The same prompts in the same order."""
    table = cycles.items(setup, [0])
    prompts = [question.prompt for question in ask(model, table.text, table.answer.tolist(), settle=True)]
    return xr.Dataset({"state": model.states(prompts).variable})
