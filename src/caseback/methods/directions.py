"""Directions in the residual stream, and the states of words from which they are made."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.methods.stamps import stamped
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.reading import Prompts, states, tokenise
from caseback.trials import Prompt

WORD = "word"


def direction(model: Model, positive: Prompts, negative: Prompts, *, position: int = -1) -> xr.DataArray:
    """[depth, width]: the mean state at `position` of the `positive` prompts, less that of the others."""
    sides = [tokenise(model, side) for side in (positive, negative)]
    position = arguments.whole(position, "position")
    if sorted(prompt.ids for prompt in sides[0]) == sorted(prompt.ids for prompt in sides[1]):
        raise CasebackError("The positive and negative prompts are the same. Give two sets that differ.")
    found = difference(*(states(model, side, positions=position) for side in sides))
    return stamped(model, found)


def difference(positive: xr.DataArray, negative: xr.DataArray) -> xr.DataArray:
    """From two sets of states [prompt, ...]. In float64, equal states leave exactly nothing."""
    means = [side.astype(np.float64).mean("prompt") for side in (positive, negative)]
    return (means[0] - means[1]).astype(np.float32).rename("direction")


def carrying(model: Model, carrier: str, word: str) -> Prompt:
    """`carrier` with `word` in place of its {}. The span "word" is that word's tokens."""
    before, _, after = carrier.partition("{}")
    text = before + word + after
    return model.prompt(text, {WORD: (len(before), len(before) + len(word))})


def word_states(model: Model, prompts: Iterable[Prompt]) -> np.ndarray:
    """[prompt, depth, width], at the last token of the word that each prompt is `carrying`."""
    narrowed = [Prompt(prompt.text, prompt.ids, {WORD: prompt.spans[WORD][-1:]}) for prompt in prompts]
    return states(model, narrowed, positions=WORD).values[:, 0]
