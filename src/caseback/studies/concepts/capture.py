"""Reads each word's last token at every depth: in the neutral sentence or, if unseen, in its own."""

import xarray as xr

from caseback.methods.directions import WORD, carrying, word_states
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.studies.concepts import design


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    table = design.checked(setup.stimuli)
    return 1.2 * len(table) + sum(len(c.partition("{}")[0].split()) for c in table.carrier.unique())


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """`coordinates` [prompt, depth, component], with each prompt's word and family."""
    table = design.checked(setup.stimuli)
    prompts = [
        carrying(model, carrier, word) for carrier, word in zip(table.carrier, table.word, strict=True)
    ]
    return (
        design.stored(word_states(model, prompts), table.unseen.to_numpy())
        .assign(
            {name: ("prompt", table[name].tolist()) for name in ("family", "word", "unseen")},
        )
        .assign(
            position=("prompt", [prompt.spans[WORD][-1] for prompt in prompts]), **prompt_variables(prompts)
        )
    )
