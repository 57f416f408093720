"""Reads each word's last token, at every depth, in each carrier sentence."""

from itertools import product, zip_longest

import numpy as np
import xarray as xr

from caseback.methods.directions import WORD, carrying, word_states
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.manifolds import design

SLOWDOWN = Slowdown(batched=4.5, reference=4.8)


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    sets = design.budgeted(setup).values()
    return sum(len(ordered.carriers) * (6 + 1.1 * len(ordered.words)) for ordered in sets)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """For each set, `coordinates.NAME` [carrier, word, depth, component] and the words' `tokens.NAME`."""
    sets = design.budgeted(setup)
    asked = {
        name: [carrying(model, carrier, word) for carrier, word in product(ordered.carriers, ordered.words)]
        for name, ordered in sets.items()
    }

    def read(name: str) -> xr.Dataset:
        states = word_states(model, asked[name])
        shape = len(sets[name].carriers), len(sets[name].words), -1
        pieces = [[prompt.ids[at] for at in prompt.spans[WORD]] for prompt in asked[name]]
        ids = np.array([*zip_longest(*pieces, fillvalue=-1)], dtype=np.int32).T.reshape(shape)
        coordinates = design.stored(name, states.reshape(*shape[:2], *states.shape[1:]))
        return coordinates.merge(design.spelt(name, ids))

    prompts = [prompt for of_set in asked.values() for prompt in of_set]
    rows = [
        (name, word) for name, ordered in sets.items() for _, word in product(ordered.carriers, ordered.words)
    ]
    return xr.merge(setup.parts.each(read, sets)).assign(
        set=("prompt", [name for name, _ in rows]),
        word=("prompt", [word for _, word in rows]),
        position=("prompt", [prompt.spans[WORD][-1] for prompt in prompts]),
        **prompt_variables(prompts),
    )
