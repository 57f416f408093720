"""Reads the last token's state, at every depth, for each plain statement of each value."""

import xarray as xr

from caseback.clocks import costs, cycles, examples, questions
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape, Slowdown

SLOWDOWN = Slowdown(batched=2, reference=4.9)


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack."""
    return costs.work(setup, cycles.lines(setup, [0]), shape)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The plain prompts, with whether each is `correct` and its `state` [prompt, depth, width]."""
    examples.refuse_leaks(setup)
    return questions.read(model, cycles.items(setup, [0]), setup.parts)


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """`state` [prompt, depth, width], for the same prompts in the same order."""
    prompts = [question.prompt for question in questions.tokenised(model, cycles.items(setup, [0]))]
    states = setup.parts.rows(lambda some: model.states(some).values, prompts, questions.PROMPTS_IN_A_PART)
    return xr.Dataset({"state": (("prompt", "depth", "width"), states)})
