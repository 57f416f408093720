"""Greedy text, under edits or steered."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import xarray as xr

from caseback.engine.generation import greedy
from caseback.errors import CasebackError
from caseback.methods.steer import Direction, Doses, additions
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.reading import Prompts, tokenise
from caseback.trials import Edit, Prompt
from caseback.trials.trial import checked_edits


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
    model.keep_up()
    tokens, edits = arguments.whole(tokens, "tokens", 1), checked_edits(edits)
    tokenised, context = tokenise(model, prompts), model.network.context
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
    block = model.blocks // 2 if block is None else arguments.whole(block, "block")
    added = additions(model, direction, block, doses).squeeze("block")
    texts = [_continued(model, p, (*edits, *own), tokens) for p in tokenised for own in added.values.flat]
    grid = np.array(texts, dtype=object).reshape(-1, *added.shape)
    return xr.DataArray(grid, added.coords, ("prompt", *added.dims), name="text").assign_coords(labels)


def _continued(model: Model, prompt: Prompt, edits: Sequence[Edit], tokens: int) -> str:
    declared: Any = getattr(getattr(model.network.module, "generation_config", None), "eos_token_id", None)
    ends = {model.tokens.tokenizer.eos_token_id, *np.atleast_1d(declared).tolist()}
    new = tuple(takewhile(lambda token: token not in ends, greedy(model.engine, prompt, edits, tokens)))
    # Decoded alone, a continuation would lose its leading space with some tokenizers.
    return model.tokens.text(prompt.ids + new).removeprefix(model.tokens.text(prompt.ids))
