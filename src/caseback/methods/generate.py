"""Greedy or sampled text: plain, under edits, steered, or with a direction projected out."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product, takewhile
from typing import Any

import numpy as np
import xarray as xr

from caseback.engine.generation import Choice, decoded
from caseback.errors import CasebackError
from caseback.maths.sampling import sampled
from caseback.methods.odds import unedited
from caseback.methods.projection import projections
from caseback.methods.steer import ONWARD, Doses, additions
from caseback.methods.vectors import Control, Direction, controls, fitting
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import tokenise
from caseback.model.ready import ready
from caseback.network.chat import Template
from caseback.network.conversations import ChatPrompt
from caseback.trials import ALL, Edit, Positions, Prompt
from caseback.trials.trial import checked_edits

DOSES = (0.0, 0.4)


def generate(
    model: Model,
    prompts: Prompts,
    direction: Direction | None = None,
    *,
    doses: Doses = DOSES,
    block: int | None = None,
    edits: Sequence[Edit] = (),
    tokens: int = 20,
    positions: Positions | None = None,
    project: bool = False,
    control: Control = 0,
    temperature: float = 0.0,
    top_p: float = 1.0,
    samples: int = 1,
    seed: int = 0,
) -> xr.DataArray:
    """[prompt]: the continuation under `edits`, of at most `tokens` tokens, or to the end of text or turn.

    With a `direction` the result is [prompt, dose], steered as by `caseback.steer` at `block` (by default,
    the middle); dose 0 is unsteered. With `project` it is [prompt, projected], without and with the edit of
    `caseback.project_out`. `positions` default as in those two. They reach the new tokens if they are an open
    slice or "reply", and so do an edit's. A `control` adds the axis `vector`, with the direction first.

    A `temperature` of 0 is greedy. Above 0, tokens are drawn from the likeliest that hold `top_p` of the
    probability, and more `samples` than one add the axis `sample`. The draws depend only on `seed`, the
    prompt and the sample's number, so every dose and control gets the same.
    """
    ready(model)
    tokens, edits = arguments.whole(tokens, "tokens", 1), checked_edits(edits)
    seed, samples = arguments.whole(seed, "seed", 0), arguments.whole(samples, "samples", 1)
    temperature, top_p = _checked_sampling(temperature, top_p, samples)
    model.tokens.check_sources(edits)
    tokenised = _with_room(model, prompts, tokens)
    if direction is not None:
        variants = _variants(model, direction, doses, block, positions, project, control, seed)
    elif positions is not None or project or isinstance(control, xr.DataArray) or control:
        raise CasebackError("`positions`, `project` and `control` are about a direction. Give one too.")
    else:
        variants = unedited()

    @cache  # The unedited text stands beside every control.
    def text(prompt: int, sample: int, steering: tuple[Edit, ...]) -> str:
        rng = np.random.default_rng([seed, sample, *tokenised[prompt].ids])
        choose = (
            partial(sampled, temperature=temperature, top_p=top_p, rng=rng) if temperature else _likeliest
        )
        return _continued(model, tokenised[prompt], (*edits, *steering), tokens, choose)

    wanted = list(product(range(len(tokenised)), range(samples), variants.values.flat))
    texts = np.array([text(*one) for one in model.track(wanted, "texts")], dtype=object)
    grid, dims = texts.reshape(-1, samples, *variants.shape), ("prompt", "sample", *variants.dims)
    how = f"Text sampled at temperature {temperature:g}, with seed {seed}" if temperature else "Greedy text"
    result = xr.DataArray(grid, variants.coords, dims, "text", {"long_name": how})
    result = result.assign_coords(prompt=[prompt.text for prompt in tokenised], sample=range(samples))
    return result if samples > 1 else result.isel(sample=0, drop=True)


def _variants(
    model: Model,
    direction: Direction,
    doses: Doses,
    block: int | None,
    positions: Positions | None,
    project: bool,
    control: Control,
    seed: int,
) -> xr.DataArray:
    """[..., dose] or [..., projected]: a tuple of edits for each text of a prompt."""
    if arguments.switch(project, "project") and (block is not None or doses is not DOSES):
        raise CasebackError(
            "A direction is projected out whole, at every depth. Leave out `doses` and `block`."
        )
    block = model.blocks // 2 if block is None else arguments.whole(block, "block")

    def edits(vectors: xr.DataArray) -> xr.DataArray:
        if project:
            removed = projections(model, vectors, ALL if positions is None else positions)
            both = xr.concat(xr.broadcast(unedited(), removed), "projected")
            return both.assign_coords(projected=[False, True]).transpose(..., "projected")
        return additions(model, vectors, block, doses, ONWARD if positions is None else positions).squeeze(
            "block"
        )

    direction = fitting(model, direction)
    if (others := controls(model, direction, control, seed)) is None:
        return edits(direction)
    names = ["the direction", *(f"control {draw + 1}" for draw in range(others.sizes["draw"]))]
    each = xr.broadcast(edits(direction), *edits(others).drop_vars("draw"))
    return xr.concat(each, "vector", coords="minimal", compat="override").assign_coords(vector=names)


def _checked_sampling(temperature: object, top_p: object, samples: int) -> tuple[float, float]:
    temperature = arguments.positive(temperature, "temperature", or_zero=True)
    if (top_p := arguments.positive(top_p, "top_p")) > 1:
        raise CasebackError(f"`top_p` is a share of the probability, so it is at most 1, not {top_p:g}.")
    if not temperature and (samples > 1 or top_p < 1):
        raise CasebackError("`samples` and `top_p` are for sampling. Give a `temperature` above 0 too.")
    return temperature, top_p


def _with_room(model: Model, prompts: Prompts, tokens: int) -> list[Prompt]:
    tokenised, context = tokenise(model, prompts), model.network.context
    for prompt in tokenised:
        if context and len(prompt.ids) + tokens - 1 > context:
            raise CasebackError(
                f"The prompt {prompt.text[:40]!r}… has {len(prompt.ids):,} tokens and is to get {tokens:,} "
                f"more, and this model takes at most {context:,}. Shorten it, or ask for fewer."
            )
    return tokenised


def _likeliest(logits: np.ndarray) -> int:
    return int(logits.argmax())


def _continued(model: Model, prompt: Prompt, edits: Sequence[Edit], tokens: int, choose: Choice) -> str:
    declared: Any = getattr(getattr(model.network.module, "generation_config", None), "eos_token_id", None)
    ends = {model.tokens.tokenizer.eos_token_id, *np.atleast_1d(declared).tolist()}
    written = model.track(decoded(model.engine, prompt, edits, tokens, choose), "tokens")
    end_of_turn, before = _end_of_turn(model, prompt), model.tokens.text(prompt.ids)
    ids, text = prompt.ids, ""
    for token in takewhile(lambda token: token not in ends, written):
        ids = (*ids, token)
        # Decoded alone, a continuation would lose its leading space with some tokenizers.
        text = model.tokens.text(ids).removeprefix(before)
        if end_of_turn and end_of_turn in text:
            return text.partition(end_of_turn)[0]
    return text


def _end_of_turn(model: Model, prompt: Prompt) -> str | None:
    """What ends a reply, if `prompt` is in the chat template. A checkpoint's config may not declare it."""
    tokenizer, frame, end = model.tokens.tokenizer, model.tokens.frame, None
    options = {name: value for name, value in frame.options.items() if name != "tools"} if frame else {}
    with suppress(CasebackError):  # There may be no template, or one that writes no replies.
        end = Template(tokenizer, options).end_of_turn()
    # A prompt that was written out by hand, or given as ids, shows by its own ended turns that it is a chat.
    is_chat = frame or isinstance(prompt, ChatPrompt) or tokenizer.get_added_vocab().get(end) in prompt.ids
    return end if is_chat else None
