"""The logit lens: what the model would say if it stopped at each depth."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import xarray as xr

from caseback.engine.outputs import ROWS_AT_ONCE
from caseback.engine.values import finite, highest
from caseback.errors import CasebackError
from caseback.methods.depths import Depths
from caseback.methods.fitted_lens import FittedLens, check_fit, require_lens
from caseback.methods.positions import located
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import ask, tokenise
from caseback.model.ready import ready
from caseback.trials import Positions
from caseback.trials.places import checked_positions

CACHED_LOGITS = 1 << 18  # A CPU passes over logits several times, so it takes as many as its cache holds.


def lens(
    model: Model,
    prompts: Prompts,
    answers: str | Sequence[str] | None = None,
    *,
    top: int = 1,
    position: Positions = -1,
    verbatim: bool = False,
    between: bool = False,
    fitted: FittedLens | None = None,
) -> xr.Dataset:
    """Each depth's state, read through the model's own norm, head and cap.

    [prompt, depth]: `top_token`, `top_prob` and `entropy` (nats). With `top` above 1, `candidate` and
    `candidate_prob` [prompt, depth, rank]. With `answers`, `answer_prob` and `answer_rank` (1 is best) of
    each answer's first token that is not a bare space.

    Unless `position` is one index, a `position` axis follows `prompt`, with each prompt's own `token`;
    slice(None) reads them all. Where a prompt lacks a position, numbers are NaN and tokens are empty.
    With `between`, depth b + 0.5 is the state after block b's attention has written, and before its MLP has.
    A `fitted` lens, from `fit_lens`, first carries each state to the last depth.
    """
    ready(model)
    top, position = arguments.whole(top, "top", 1), checked_positions(position)
    depths = Depths(model, arguments.switch(between, "between"))
    if fitted is not None:
        check_fit(model, fitted, depths)
    questions = [] if answers is None else ask(model, prompts, answers, verbatim, settle=True)
    tokenised = [question.prompt for question in questions] or tokenise(model, prompts)
    places = [list(dict.fromkeys(located(prompt, position))) for prompt in tokenised]
    results = model.run(list(map(depths.trial, tokenised, places)))
    held = np.concatenate(list(map(depths.states, results)))  # a row for each position of each prompt
    owners = np.repeat(range(len(places)), list(map(len, places)))
    targets = np.array([question.answer[0] for question in questions])[owners, None] if questions else None
    read = read_out(model, fitted.carry(held, depths.labels) if fitted else held, top, targets)
    labels, probabilities = token_labels(model, read.pop("top_id")), read.pop("top_prob")
    read = {"top_token": labels[..., 0], "top_prob": probabilities[..., 0], **read}
    if top > 1:
        read |= {"candidate": labels, "candidate_prob": probabilities}
    coords: dict[str, object] = {"prompt": [prompt.text for prompt in tokenised], "depth": depths.labels}
    dims: tuple[str, ...] = ("prompt", "depth", "rank")
    if not isinstance(position, int):
        positions, columns = np.unique(np.concatenate(places), return_inverse=True)
        ids = np.array(
            [prompt.ids[at] for prompt, chosen in zip(tokenised, places, strict=True) for at in chosen]
        )
        tokens = _spread(token_labels(model, ids), owners, columns)
        coords |= {"position": positions, "token": (("prompt", "position"), tokens)}
        read = {name: _spread(values, owners, columns) for name, values in read.items()}
        dims = ("prompt", "position", "depth", "rank")
    if top > 1:
        coords["rank"] = np.arange(1, top + 1)
    if fitted:
        coords["lens"] = "fitted"
    return xr.Dataset({name: (dims[: values.ndim], values) for name, values in read.items()}, coords)


def _spread(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[row, column, ...], with each of `values` in its cell, and NaN or no text in the others."""
    shape = rows.max() + 1, columns.max() + 1, *values.shape[1:]
    grid = (
        np.full(shape, "", dtype=object) if values.dtype == object else arguments.padded(shape, values.size)
    )
    grid[rows, columns] = values
    return grid


def read_out(
    model: Model, held: np.ndarray, top: int = 1, targets: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The lens on any states [..., width], a few rows of the vocabulary at a time.

    Gives `top_id` and `top_prob` [..., top], `entropy` [...], and `answer_prob` and `answer_rank` [...] of
    the `targets`, token ids that broadcast to [...].
    """
    if not 1 <= top <= model.network.vocabulary:
        raise CasebackError(f"`top` must be from 1 to {model.network.vocabulary}, not {top}.")
    shape = held.shape[:-1]
    wanted = (
        None
        if targets is None
        else torch.tensor(np.broadcast_to(targets, shape).reshape(-1, 1), device="cpu")
    )
    found: dict[str, np.ndarray] = {}
    for rows, logits in _logits(model, held):
        for name, values in _summary(logits, top, None if wanted is None else wanted[rows]).items():
            if name not in found:  # Small results, kept apart, would fragment the heap round the logits.
                found[name] = np.empty((math.prod(shape), *values.shape[1:]), values.dtype)
            found[name][rows] = values
    return {name: values.reshape(*shape, *values.shape[1:]) for name, values in found.items()}


def top_ids(model: Model, held: np.ndarray) -> np.ndarray:
    """[...]: the lens's top token on any states [..., width]. It spares the softmax of `read_out`."""
    found = np.empty(held.shape[:-1], dtype=np.int64)
    for rows, logits in _logits(model, held):
        best, tokens = highest(logits, 1)
        finite(best, "the lens")
        found.flat[rows] = tokens[:, 0].cpu().numpy()
    return found


def _logits(model: Model, held: np.ndarray) -> Iterator[tuple[slice, torch.Tensor]]:
    """Some rows of the flattened states at a time, and their logits [row, token]."""
    require_lens(model)
    states = torch.tensor(held.reshape(-1, held.shape[-1]), device="cpu")
    for start in range(0, len(states), ROWS_AT_ONCE):
        logits = model.engine.unembed(states[start : start + ROWS_AT_ONCE])
        step = max(CACHED_LOGITS // logits.shape[1], 1) if logits.is_cpu else len(logits)
        for first in range(0, len(logits), step):
            some = logits[first : first + step]
            yield slice(start + first, start + first + len(some)), some
        model.engine.progress(len(logits) * model.network.unembedding_share)


def _summary(logits: torch.Tensor, top: int, wanted: torch.Tensor | None) -> dict[str, np.ndarray]:
    """What `read_out` gives, for `logits` [row, token] and any `wanted` tokens [row, 1]."""
    logprobs = logits.log_softmax(-1)
    best, tokens = highest(logprobs, top)
    found = {"top_id": tokens.cpu().numpy(), "top_prob": finite(best.exp(), "the lens")}
    if wanted is not None:
        of_answer = logprobs.gather(-1, wanted.to(logprobs.device))
        found["answer_prob"] = finite(of_answer[:, 0].exp(), "the lens")
        found["answer_rank"] = (logprobs > of_answer).sum(-1).cpu().numpy() + 1
    # Below this, exp gives denormal numbers, which are slow and add nothing.
    logprobs.clamp_(min=-80)
    return found | {"entropy": finite(-logprobs.exp().mul_(logprobs).sum(-1), "the lens")}


def token_labels(model: Model, ids: np.ndarray) -> np.ndarray:
    """Token ids as text, in the same shape."""
    distinct, inverse = np.unique(ids, return_inverse=True)
    labels = np.array([model.tokens.label(token) for token in distinct], dtype=object)
    return labels[inverse].reshape(ids.shape)
