"""Reads each word's last token, at every depth, in each carrier sentence."""

from itertools import product

import xarray as xr

from caseback.methods.directions import WORD, carrying, word_states
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.studies.manifolds import design


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    sets = design.checked(setup.stimuli).values()
    return sum(len(own.carriers) * (6 + 1.1 * len(own.words)) for own in sets)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """For each set, `coordinates.NAME` [carrier, word, depth, component]."""
    parts, prompts, rows = [], [], []
    for name, own in design.checked(setup.stimuli).items():
        pairs = list(product(own.carriers, own.words))
        asked = [carrying(model, carrier, word) for carrier, word in pairs]
        states = word_states(model, asked)
        parts.append(design.stored(name, states.reshape(len(own.carriers), -1, *states.shape[1:])))
        prompts += asked
        rows += [(name, word) for _, word in pairs]
    return xr.merge(parts).assign(
        set=("prompt", [name for name, _ in rows]),
        word=("prompt", [word for _, word in rows]),
        position=("prompt", [prompt.spans[WORD][-1] for prompt in prompts]),
        **prompt_variables(prompts),
    )
