"""The logit lens: what the model would say if it stopped at each depth."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
import xarray as xr

from caseback.engine.outputs import ROWS_AT_ONCE
from caseback.engine.values import finite
from caseback.errors import CasebackError, UnsupportedError
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.reading import Prompts, ask, states


def lens(
    model: Model,
    prompts: Prompts,
    answers: str | Sequence[str] | None = None,
    *,
    top: int = 1,
    position: int = -1,
    verbatim: bool = False,
) -> xr.Dataset:
    """Each depth's state, read through the model's own norm, head and cap.

    [prompt, depth]: `top_token`, `top_prob` and `entropy` (nats). With `top` above 1, `candidate` and
    `candidate_prob` [prompt, depth, rank]. With `answers`, `answer_prob` and `answer_rank` (1 is best) of
    each answer's first token that is not a bare space.
    """
    top, position = arguments.whole(top, "top", 1), arguments.whole(position, "position")
    targets = None
    if answers is not None:
        questions = ask(model, prompts, answers, verbatim, settle=True)
        prompts = [question.prompt for question in questions]
        targets = np.array([question.answer[0] for question in questions])[:, None]
    held = states(model, prompts, positions=position)
    read = read_out(model, held.values, top, targets)
    ids = read.pop("top_id")
    labels, probabilities = token_labels(model, ids), read.pop("top_prob")
    grid = ("prompt", "depth")
    variables: dict[str, tuple] = {
        "top_token": (grid, labels[..., 0]),
        "top_prob": (grid, probabilities[..., 0]),
    }
    variables |= {name: (grid, values) for name, values in read.items()}
    result = xr.Dataset(variables, held.coords)
    if top > 1:
        ranked = (*grid, "rank")
        result = result.assign(candidate=(ranked, labels), candidate_prob=(ranked, probabilities))
        result = result.assign_coords(rank=np.arange(1, top + 1))
    return result


def read_out(
    model: Model, held: np.ndarray, top: int = 1, targets: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The lens on any states [..., width], a few rows of the vocabulary at a time.

    Gives `top_id` and `top_prob` [..., top], `entropy` [...], and `answer_prob` and `answer_rank` [...] of
    the `targets`, token ids that broadcast to [...].
    """
    network = model.network
    if "lens" in network.unproved:
        raise UnsupportedError(f"This model has no usable lens: {network.unproved['lens']}.")
    if not 1 <= top <= network.vocabulary:
        raise CasebackError(f"`top` must be from 1 to {network.vocabulary}, not {top}.")
    shape = held.shape[:-1]
    rows = torch.tensor(held.reshape(-1, held.shape[-1]), device="cpu")
    wanted = (
        None
        if targets is None
        else torch.tensor(np.broadcast_to(targets, shape).reshape(-1, 1), device="cpu")
    )
    parts = defaultdict(list)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        chunk = slice(start, start + ROWS_AT_ONCE)
        logprobs = model.engine.unembed(rows[chunk]).log_softmax(-1)
        best = logprobs.topk(top)
        parts["top_id"].append(best.indices.cpu().numpy())
        parts["top_prob"].append(finite(best.values.exp(), "the lens"))
        if wanted is not None:
            own = logprobs.gather(-1, wanted[chunk].to(logprobs.device))
            parts["answer_prob"].append(finite(own[:, 0].exp(), "the lens"))
            parts["answer_rank"].append((logprobs > own).sum(-1).cpu().numpy() + 1)
        # Below this, exp gives denormal numbers, which are slow and add nothing.
        logprobs.clamp_(min=-80)
        parts["entropy"].append(finite(-logprobs.exp().mul_(logprobs).sum(-1), "the lens"))
        model.engine.progress(len(logprobs) * network.unembedding_share)
    return {name: np.concatenate(part).reshape(*shape, *part[0].shape[1:]) for name, part in parts.items()}


def token_labels(model: Model, ids: np.ndarray) -> np.ndarray:
    """Token ids as text, in the same shape."""
    distinct, inverse = np.unique(ids, return_inverse=True)
    labels = np.array([model.tokens.label(token) for token in distinct], dtype=object)
    return labels[inverse].reshape(ids.shape)
