"""Greedy text, under edits or steered."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np
import xarray as xr
from torch import Tensor

from caseback.engine.values import edited, finite
from caseback.errors import CasebackError
from caseback.methods.steer import Direction, Doses, additions
from caseback.model.model import Model
from caseback.model.reading import Prompts, listed
from caseback.network import hooks
from caseback.network.network import Network
from caseback.trials import Edit, Prompt, Site, Top, Trial


def generate(
    model: Model,
    prompts: Prompts,
    direction: Direction | None = None,
    *,
    doses: Doses = (0.0, 0.4),
    block: int | None = None,
    edits: Sequence[Edit] = (),
    tokens: int = 20,
) -> xr.DataArray:
    """[prompt]: the greedy continuation under `edits`, of at most `tokens` tokens or up to the end of text.

    An edit reaches the new tokens if its positions are an open slice. With a `direction` the result is
    [prompt, dose], steered as by `caseback.steer` at `block` (by default, the middle); dose 0 is unsteered.
    """
    if not isinstance(tokens, int) or tokens < 1:
        raise CasebackError(f"`tokens` must be a whole number from 1 up, not {tokens!r}.")
    tokenised, context = [model.prompt(prompt) for prompt in listed(prompts)], model.network.context
    for prompt in tokenised:
        if context and len(prompt.ids) + tokens - 1 > context:
            raise CasebackError(
                f"The prompt {prompt.text[:40]!r}… has {len(prompt.ids):,} tokens and is to get {tokens:,} "
                f"more, and this model takes at most {context:,}. Shorten it, or ask for fewer."
            )
    labels = {"prompt": [prompt.text for prompt in tokenised]}
    if direction is None:
        texts = [_continued(model, prompt, edits, tokens) for prompt in tokenised]
        return xr.DataArray(np.array(texts, dtype=object), labels, "prompt", name="text")
    added = additions(model, direction, model.blocks // 2 if block is None else block, doses).squeeze("block")
    texts = [_continued(model, p, (*edits, *own), tokens) for p in tokenised for own in added.values.flat]
    grid = np.array(texts, dtype=object).reshape(-1, *added.shape)
    return xr.DataArray(grid, added.coords, ("prompt", *added.dims), name="text").assign_coords(labels)


def _continued(model: Model, prompt: Prompt, edits: Sequence[Edit], tokens: int) -> str:
    network, trial = model.network, Trial(prompt, (), edits)
    # A cache cannot serve edits that take values from another run, nor positions that longrope would move.
    stable = network.stable_length is None or len(prompt.ids) + tokens <= network.stable_length
    cached = model.engine.fast and stable and not any(map(trial.donor, edits))
    stream = _from_cache(model, trial) if cached else _from_scratch(model, trial)
    declared: Any = getattr(getattr(network.module, "generation_config", None), "eos_token_id", None)
    ends = {model.tokens.tokenizer.eos_token_id, *np.atleast_1d(declared).tolist()}
    new = tuple(takewhile(lambda token: token not in ends, islice(stream, tokens)))
    # Decoded alone, a continuation would lose its leading space with some tokenizers.
    return model.tokens.text(prompt.ids + new).removeprefix(model.tokens.text(prompt.ids))


def _from_scratch(model: Model, trial: Trial) -> Iterator[int]:
    while True:
        last = Top(1, slice(len(trial.ids) - 1, None))
        ((top,),) = model.run([replace(trial, reads=[last])])
        yield (token := int(top[0, 0]))
        trial = replace(trial, continuation=(*trial.continuation, token))


def _from_cache(model: Model, trial: Trial) -> Iterator[int]:
    """Each token goes through the model once, with the model's own cache of keys and values."""
    network, done = model.network, 0
    cache: dict[str, Any] = {}
    columns = [network.columns(edit.site) for edit in trial.edits]

    def tap(site: Site, values: Tensor) -> None:
        for edit, own in zip(trial.edits, columns, strict=True):
            rows = [position - done for position in trial.locate(edit.positions) if position >= done]
            if edit.site.whole == site and rows:
                values[rows, own] = edited(edit, values[rows, own], None)

    while True:
        with network.tapped({edit.site.whole: partial(tap, edit.site.whole) for edit in trial.edits}):
            logits, cache = _step(network, trial.ids[done:], cache)
        model.engine.progress(len(trial.ids) - done)
        yield (token := int(finite(logits, "the output").argmax()))
        done = len(trial.ids) if cache else 0
        trial = replace(trial, continuation=(*trial.continuation, token))


def _step(network: Network, ids: Sequence[int], cache: dict) -> tuple[Tensor, dict]:
    """The next token's logits, and the cache under whatever name this model gives it."""
    last_only = network.unembedding.register_forward_pre_hook(lambda _, args: args[0][:, -1:])
    with last_only, hooks.evaluating(network.module, "eager" if network.eager else None):
        output = network.module(input_ids=network.row(ids), use_cache=True, **cache)
    return output.logits[0, -1], {k: v for k, v in output.items() if k == "past_key_values" or "cache" in k}
