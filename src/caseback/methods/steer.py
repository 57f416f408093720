"""Steering: adding a direction to a block's output, and measuring what that does."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.maths.doses import slopes
from caseback.methods.odds import Words, log_odds, only, titled
from caseback.methods.vectors import Control, Direction, controls, fitting, kind_of, usual_block
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import PROBE, Model
from caseback.model.ready import ready
from caseback.trials import Activation, Add, Edit, LogProb, Positions, Prompt, Site, Trial

DOSES = (-0.4, -0.2, 0.0, 0.2, 0.4)
ONWARD = slice(-1, None)  # the prompt's last token, and whatever follows it
Doses = float | Sequence[float]
Blocks = int | Sequence[int]
_TITLES = {
    "log_odds": "Log-odds with the direction added",
    "control": "Log-odds with a control added",
    "slope": "Rise in log-odds for each unit of dose",
    "control_slope": "Rise in log-odds for each unit of a control's dose",
}


def steer(
    model: Model,
    prompts: Prompts,
    direction: Direction,
    positive: Words,
    negative: Words,
    *,
    doses: Doses = DOSES,
    blocks: Blocks | None = None,
    positions: Positions = ONWARD,
    verbatim: bool = False,
    control: Control = 0,
    seed: int = 0,
) -> xr.Dataset:
    """Add `direction` to the output of each of `blocks` in turn (by default, all), in each dose.

    `log_odds` [prompt, block, dose] is that of any `positive` word coming next, over any `negative` one.
    `slope` [prompt, block] is its rise for each unit of dose, from the least dose to the greatest, if there
    are two. Any further axes of `direction` follow `prompt`. With `verbatim`, no space is put before a word.

    `direction` is [depth, width], of which block b takes depth b + 1, or one vector [width] for every block.
    If it has one depth, as `features.direction(12)` has, that depth's block is the default.
    Its length is ignored: a dose of 1 is as long as a typical state there, which is the coordinate `norm`.
    A `Subspace` is steered along each of its axes in turn, so the results gain `axis`.

    `control` is a number of random directions, drawn from `seed`, or the directions of shuffled labels from
    `caseback.direction(..., shuffles=20)`, which are harder to beat. They are added in the same way, and give
    `control` [prompt, draw, block, dose] and `control_slope` [prompt, draw, block].
    """
    ready(model)
    direction = fitting(model, direction)
    blocks = usual_block(direction, None) if blocks is None else blocks
    levels = arguments.levels(blocks, list(range(model.blocks)))
    amounts = arguments.distinct_numbers(doses, "doses")
    edits = {"log_odds": additions(model, direction, levels, amounts, positions)}
    if (others := controls(model, direction, control, seed)) is not None:
        edits["control"] = additions(model, others, levels, amounts, positions).assign_attrs(kind_of(others))
    result = log_odds(model, prompts, edits, positive, negative, verbatim)
    for name, slope in (("log_odds", "slope"), ("control", "control_slope")):
        if name in result and len(amounts) > 1:
            odds = result[name]
            result[slope] = odds.dims[:-1], slopes(odds.values, odds.dose.values), odds.attrs
    return titled(result, _TITLES)


def steering_edits(
    model: Model,
    direction: Direction,
    dose: float,
    *,
    block: int | None = None,
    positions: Positions = ONWARD,
) -> tuple[Edit, ...]:
    """The edit that `steer` makes at `block` (by default, the middle), for `model.edited` or for a trial."""
    ready(model)
    block = usual_block(direction, model.blocks // 2) if block is None else arguments.whole(block, "block")
    return only(additions(model, direction, block, dose, positions))


def steered_loss(
    model: Model, windows: Sequence[Prompt], direction: Direction, *, doses: Doses, blocks: Blocks
) -> xr.DataArray:
    """[window, block, dose]: the loss in nats a token, with every token but the first steered."""
    edits = additions(model, direction, blocks, doses, slice(1, None))
    trials = (
        Trial(window, [LogProb(window.ids[2:], slice(1, -1))], steering)
        for window, steering in product(windows, edits.values.flat)
    )
    losses = np.array([-logprobs.mean() for (logprobs,) in model.run(trials, len(windows) * edits.size)])
    return xr.DataArray(losses.reshape(-1, *edits.shape), edits.coords, ("window", *edits.dims), name="loss")


def additions(
    model: Model, direction: Direction, blocks: Blocks, doses: Doses, positions: Positions = ONWARD
) -> xr.DataArray:
    """[..., block, dose]: a tuple of edits for each, as `steer` describes them. It is empty at dose 0."""
    model.keep_up()
    levels = arguments.levels(blocks, list(range(model.blocks)))
    amounts, positions = arguments.distinct_numbers(doses, "doses"), arguments.positions(positions)
    units, norms = _unit_vectors(fitting(model, direction), levels), _typical_norms(model, levels)
    edits = np.empty((*units.shape[:-1], len(amounts)), dtype=object)
    for index in np.ndindex(edits.shape):
        depth, dose = levels[index[-2]] + 1, amounts[index[-1]]
        vector = dose * norms[index[-2]] * units.values[index[:-1]]
        edits[index] = (Add(Site("state", depth), positions, vector),) if dose else ()
    labelled = xr.DataArray(edits, units.isel(width=0, drop=True).coords, (*units.dims[:-1], "dose"))
    return labelled.assign_coords(dose=amounts, norm=("block", norms))


def _typical_norms(model: Model, blocks: list[int]) -> np.ndarray:
    """The median norm of each block's output over a fixed sentence, with no edit in force.

    A prompt's own norm would not do: on a first token it can be hundreds of times the rest.
    """
    ids = (model.tokens.start + model.tokens.encode(PROBE))[: model.network.context]
    reads = [Activation(Site("state", block + 1), slice(1, None)) for block in blocks]
    (held,) = model.unedited().run([Trial(Prompt(PROBE, ids), reads)])
    return np.median(np.linalg.norm(np.array(held, dtype=np.float64), axis=-1), axis=1)


def _unit_vectors(direction: xr.DataArray, blocks: list[int]) -> xr.DataArray:
    """[..., block, width]."""
    if "depth" not in direction.dims:
        vectors = direction.expand_dims(block=len(blocks))
    elif lacking := [block for block in blocks if block + 1 not in direction.depth.values]:
        raise CasebackError(
            f"The direction lacks depth {lacking[0] + 1}, which block {lacking[0]} needs. Name other blocks."
        )
    else:
        vectors = direction.sel(depth=np.add(blocks, 1)).rename(depth="block")
    vectors = vectors.drop_vars("depth", errors="ignore").assign_coords(block=blocks)
    vectors = vectors.transpose(..., "block", "width").astype(np.float64)
    lengths = np.linalg.norm(vectors.values, axis=-1, keepdims=True)
    if len(empty := np.argwhere(~np.isfinite(lengths) | (lengths == 0))):
        raise CasebackError(
            f"The direction is zero or not finite at block {blocks[empty[0, -2]]}. "
            "Make it from prompts that differ, or name other blocks."
        )
    return vectors / lengths
