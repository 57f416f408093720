"""Reads the last token's state, at every depth, for each plain statement of each value."""

import xarray as xr

from caseback.clocks import costs, cycles, examples, questions, selection
from caseback.clocks.schema import FewShot
from caseback.model.model import Model
from caseback.store.setup import Memory, Setup, Shape, Slowdown

SLOWDOWN = Slowdown(batched=2, reference=4.9)


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack."""
    return costs.work(setup, cycles.lines(setup, [0]), shape)


def memory_needed(setup: Setup, shape: Shape) -> Memory:
    """The states are held in parts, joined and encoded."""
    prompts = len(cycles.lines(setup, [0])) * setup.settings_as(FewShot).draws
    states = 4 * prompts * (shape.blocks + 1) * shape.width
    return Memory(on_host=3 * states, captured=states)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The plain prompts, with whether each is `correct` and its `state` [prompt, depth, width].

    `kept` is whether the model answers its wording. This claim has no gate, so every wording has a `half`.
    """
    examples.refuse_leaks(setup)
    read = questions.read(model, cycles.items(setup, [0]), setup.parts)
    return with_halves(read, setup.settings["accuracy"])


def with_halves(read: xr.Dataset, accuracy: float) -> xr.Dataset:
    """The plain prompts, with `kept` and `half`."""
    kept: list[bool] = []
    halves: list[str] = []
    for _, prompts in cycles.table_of(read).groupby("cycle", sort=False):
        wordings, answered = selection.wordings(prompts), selection.answered(prompts, accuracy)
        kept += [wording in answered for wording in wordings]
        halves += selection.dealt(prompts, wordings).tolist()
    return read.assign(kept=("prompt", kept), half=("prompt", halves))


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """`state` [prompt, depth, width], for the same prompts in the same order."""
    prompts = [question.prompt for question in questions.tokenised(model, cycles.items(setup, [0]))]
    states = setup.parts.rows(lambda some: model.states(some).values, prompts, questions.PROMPTS_IN_A_PART)
    return xr.Dataset({"state": (("prompt", "depth", "width"), states)})
