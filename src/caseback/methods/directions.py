"""Directions in the residual stream, and the states of words from which they are made."""

import os
from collections.abc import Iterable

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.maths.doses import look_paired, shuffled_directions, swapped_directions
from caseback.methods import stamps
from caseback.methods.vectors import MIDPOINT, Direction, as_array, fitting
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import states, tokenise
from caseback.model.ready import ready
from caseback.network import memory
from caseback.trials import Activation, Positions, Prompt, Site, Trial

WORD = "word"


def direction(
    model: Model,
    positive: Prompts,
    negative: Prompts,
    *,
    position: Positions = -1,
    shuffles: int = 0,
    paired: bool | None = None,
    seed: int = 0,
) -> xr.DataArray:
    """[depth, width]: the mean state at `position` of the `positive` prompts, less that of the others.

    `position` may be several, or a name such as "reply". Each prompt then counts once, by its own mean.
    The attribute `midpoint` holds the states half way between the two means, for `project_out`.

    With `shuffles`, the result is instead the direction's control, [draw, depth, width]: so many directions
    from the same prompts, dealt at random into two groups of the same sizes. If the prompts are `paired`,
    the first of one group with the first of the other and so on, only partners trade places. By default they
    count as paired if partners' states are more alike than chance allows, which takes four pairs or more.
    """
    ready(model)
    sides = [tokenise(model, side) for side in (positive, negative)]
    shuffles, seed = arguments.whole(shuffles, "shuffles", 0), arguments.whole(seed, "seed", 0)
    if sorted(prompt.ids for prompt in sides[0]) == sorted(prompt.ids for prompt in sides[1]):
        raise CasebackError("The positive and negative prompts are the same. Give two sets that differ.")
    if paired is not None and arguments.switch(paired, "paired"):
        _check_pairs(positive, negative, sides)
    if shuffles:  # Each is drawn in float64, and kept in float32.
        _check_room(12 * shuffles * (model.blocks + 1) * model.network.width(Site("state", 0)))
    held = [mean_states(model, side, position) for side in sides]
    middle = {MIDPOINT: np.mean([side.values.mean(0) for side in held], axis=0)}
    if not shuffles:
        return stamps.stamped(model, difference(*held)).assign_attrs(middle)
    if paired is None:
        paired = look_paired(*(side.values for side in held))
    every = xr.concat(held, "prompt")
    # Measured from one of them, states that are all alike leave exactly nothing, and not rounding errors.
    flat = (every.values - every.values[0]).reshape(len(every), -1)
    count, rng = len(sides[0]), np.random.default_rng(seed)
    if paired:
        drawn = swapped_directions(flat[:count] - flat[count:], shuffles, rng)
    else:
        drawn = shuffled_directions(flat, count, shuffles, rng)
    vectors = drawn.reshape(shuffles, *every.shape[1:]).astype(np.float32)
    found = xr.DataArray(vectors, {"depth": every.depth}, ("draw", "depth", "width"), "direction")
    return stamps.stamped(model, found).assign_attrs(
        middle, kind="swapped-pair" if paired else "shuffled-label"
    )


def _check_pairs(positive: Prompts, negative: Prompts, sides: list[list[Prompt]]) -> None:
    if len(sides[0]) != len(sides[1]):
        raise CasebackError(
            f"There are {len(sides[0])} positive prompts and {len(sides[1])} negative ones. Give each its "
            "partner, or leave out `paired`."
        )
    arguments.check_order(positive, negative, "partner")


def _check_room(needed: int) -> None:
    if needed > memory.free_bytes("cpu"):
        raise CasebackError(
            f"The shuffled directions would take {needed / 2**30:.1f} GiB, which is more than is free. "
            "Ask for fewer `shuffles`."
        )


def save_direction(direction: Direction, path: str | os.PathLike) -> None:
    """Write a direction to a safetensors file, with a record of the weights that it was found in."""
    array = as_array(direction)
    if "width" not in array.dims or array.dtype.kind not in "biuf":
        raise CasebackError("A direction is numbers on an axis `width`. Make one with caseback.direction.")
    stamps.save(array, path, "direction")


def load_direction(path: str | os.PathLike, model: Model) -> xr.DataArray:
    """Read a saved direction, for use in `model`. It is a warning if it was found in other weights."""
    if isinstance(path, Model):
        raise CasebackError("load_direction takes the file's path, and then the model to be steered.")
    ready(model)
    found = fitting(model, stamps.load(path, "direction"))
    stamps.check_stamp(model, found, "direction")
    return found


def mean_states(model: Model, prompts: list[Prompt], positions: Positions) -> xr.DataArray:
    """[prompt, depth, width]: each prompt's mean state over `positions`, which are never all held at once."""
    model.keep_up()
    depths, positions = model.network.require("state"), arguments.positions(positions)
    for prompt in prompts:
        if not prompt.locate(positions):
            raise CasebackError(f"{positions!r} selects no position of {prompt.text!r}. Choose others.")
    reads = [Activation(Site("state", depth), positions) for depth in depths]
    means = [np.mean(result, axis=1) for result in model.run([Trial(prompt, reads) for prompt in prompts])]
    return xr.DataArray(np.array(means), {"depth": depths}, ("prompt", "depth", "width"))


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
