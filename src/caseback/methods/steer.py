"""Steering: adding a direction to a block's output, and measuring what that does."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from caseback.errors import CasebackError
from caseback.maths.doses import slopes
from caseback.model import arguments
from caseback.model.model import PROBE, Model
from caseback.model.reading import Prompts, ask, scoring, states
from caseback.network.tokens import Question
from caseback.trials import Add, Edit, Logits, LogProb, Positions, Prompt, Site, Trial
from caseback.trials.places import checked_positions
from caseback.trials.values import numbers

DOSES = (-0.4, -0.2, 0.0, 0.2, 0.4)
ONWARD = slice(-1, None)  # the prompt's last token, and whatever follows it
Direction = xr.DataArray | np.ndarray
Doses = float | Sequence[float]
Blocks = int | Sequence[int]


def steer(
    model: Model,
    prompts: Prompts,
    direction: Direction,
    positive: str | Sequence[str],
    negative: str | Sequence[str],
    *,
    doses: Doses = DOSES,
    blocks: Blocks | None = None,
    positions: Positions = ONWARD,
    verbatim: bool = False,
) -> xr.Dataset:
    """Add `direction` to the output of each of `blocks` in turn (by default, all), in each dose.

    `log_odds` [prompt, block, dose] is that of any `positive` word coming next, over any `negative` one.
    `slope` [prompt, block] is its rise for each unit of dose, from the least dose to the greatest, if there
    are two. See `additions` for directions and doses; any further axes of `direction` follow `prompt`.
    With `verbatim`, no space is put before a word.
    """
    sides = arguments.words(positive, "positive word"), arguments.words(negative, "negative word")
    edits = additions(model, direction, range(model.blocks) if blocks is None else blocks, doses, positions)
    asked = arguments.prompts(prompts)
    questions = [(ask(model, one, sides[0], verbatim), ask(model, one, sides[1], verbatim)) for one in asked]
    odds = np.array([_log_odds(model, *both, list(edits.values.flat)) for both in questions])
    log_odds = xr.DataArray(odds.reshape(len(asked), *edits.shape), edits.coords, ("prompt", *edits.dims))
    result = xr.Dataset({"log_odds": log_odds}, {"prompt": [model.prompt(prompt).text for prompt in asked]})
    if edits.sizes["dose"] > 1:
        result["slope"] = log_odds.dims[:-1], slopes(log_odds.values, edits.dose.values)
    return result


def steered_loss(
    model: Model, windows: Sequence[Prompt], direction: Direction, *, doses: Doses, blocks: Blocks
) -> xr.DataArray:
    """[window, block, dose]: the loss in nats a token, with every token but the first steered."""
    edits = additions(model, direction, blocks, doses, slice(1, None))
    trials = (
        Trial(window, [LogProb(window.ids[2:], slice(1, -1))], own)
        for window, own in product(windows, edits.values.flat)
    )
    losses = np.array([-logprobs.mean() for (logprobs,) in model.run(trials)])
    return xr.DataArray(losses.reshape(-1, *edits.shape), edits.coords, ("window", *edits.dims), name="loss")


def additions(
    model: Model, direction: Direction, blocks: Blocks, doses: Doses, positions: Positions = ONWARD
) -> xr.DataArray:
    """[..., block, dose]: a tuple of edits for each, which is empty at dose 0.

    `direction` is [depth, width], of which block b takes depth b + 1, or one vector [width] for every block.
    Its length is ignored: a dose of 1 is as long as a typical state there, which is the coordinate `norm`.
    """
    model.keep_up()
    levels = arguments.levels(blocks, list(range(model.blocks)))
    amounts, positions = arguments.distinct_numbers(doses, "doses"), checked_positions(positions)
    norms, width = _typical_norms(model)
    units = _unit_vectors(_labelled(direction, model.blocks, width), levels)
    edits = np.empty((*units.shape[:-1], len(amounts)), dtype=object)
    for index in np.ndindex(edits.shape):
        depth, dose = levels[index[-2]] + 1, amounts[index[-1]]
        vector = dose * norms[depth] * units.values[index[:-1]]
        edits[index] = (Add(Site("state", depth), positions, vector),) if dose else ()
    labelled = xr.DataArray(edits, units.isel(width=0, drop=True).coords, (*units.dims[:-1], "dose"))
    return labelled.assign_coords(dose=amounts, norm=("block", norms[np.add(levels, 1)]))


def _typical_norms(model: Model) -> tuple[np.ndarray, int]:
    """The median norm [depth] over a fixed sentence, and the width.

    A prompt's own norm would not do: on a first token it can be hundreds of times the rest.
    """
    ids = (model.tokens.start + model.tokens.encode(PROBE))[: model.network.context]
    held = states(model, Prompt(PROBE, ids), positions=slice(1, None)).values[0]
    return np.median(np.linalg.norm(held.astype(np.float64), axis=-1), axis=0), held.shape[-1]


def _labelled(direction: Direction, blocks: int, width: int) -> xr.DataArray:
    """The direction with named axes, unless it was made for a model of another shape."""
    if not isinstance(direction, xr.DataArray):
        array = numbers(direction, "A direction, [depth, width] or [width],")
        direction = xr.DataArray(array, dims=("depth", "width")[-array.ndim :])
    if direction.sizes.get("width") != width:
        raise CasebackError(
            f"A direction for this model is [depth, width] or [width], with a width of {width}. "
            "Make one with caseback.direction."
        )
    if "depth" in direction.dims:
        # Depths may be a selection. All from 0 up are a whole model's, unless the array says otherwise.
        depths = direction.depth.values.tolist()
        implied = max(depths) if depths == list(range(len(depths))) else max(*depths, blocks)
        if (made_for := direction.attrs.get("blocks", implied)) != blocks:
            raise CasebackError(
                f"The direction has the depths of a model of {made_for} blocks, and this one has {blocks}. "
                "Make one for this model with caseback.direction, or give a single depth's vector."
            )
    return direction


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


def _log_odds(
    model: Model, positive: list[Question], negative: list[Question], edits: list[Sequence[Edit]]
) -> np.ndarray:
    """[edit]. Words that come to the same tokens, as "good" and " good" may, count once."""
    sides = [{q.prompt.ids + q.answer: q for q in side} for side in (positive, negative)]
    if sides[0].keys() & sides[1].keys():
        raise CasebackError("Give at least one positive and one negative word, and none that is both.")
    scores = _scores(model, [*sides[0].values(), *sides[1].values()], edits)
    for_positive, for_negative = np.split(scores, [len(sides[0])], axis=-1)
    return logsumexp(for_positive, axis=-1) - logsumexp(for_negative, axis=-1)


def _scores(model: Model, questions: list[Question], edits: list[Sequence[Edit]]) -> np.ndarray:
    """[edit, question]: each whole answer's log-probability, up to a constant for each edit."""
    shared = questions[0].prompt
    if all(len(question.answer) == 1 and question.prompt.ids == shared.ids for question in questions):
        # The softmax's denominator cancels in the odds, which spares the rest of the vocabulary.
        reads = [Logits([question.answer[0] for question in questions])]
        return np.array([logits[0] for (logits,) in model.run(Trial(shared, reads, own) for own in edits)])
    trials = (scoring(question, own) for own in edits for question in questions)
    return np.array([logprobs.sum() for (logprobs,) in model.run(trials)]).reshape(len(edits), -1)
