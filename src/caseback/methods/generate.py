"""Greedy or sampled text: plain, under edits, steered, or with a direction projected out."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.methods.behaviour import MOST_LOSS_RISE, MOST_REPEATS, Judge, Scorer, each
from caseback.methods.odds import unedited
from caseback.methods.projection import projections
from caseback.methods.scored import AFTER_FIRST
from caseback.methods.steer import ONWARD, Doses, additions
from caseback.methods.vectors import Control, Direction, controls, fitting, kind_of, midpoint, usual_block
from caseback.methods.writing import Sampling, Wanted, write
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import tokenise
from caseback.model.ready import ready
from caseback.trials import Edit, Positions, Prompt
from caseback.trials.trial import checked_edits

DOSES = (0.0, 0.4)


def generate(
    model: Model,
    prompts: Prompts,
    direction: Direction | None = None,
    *,
    doses: Doses = DOSES,
    block: int | None = None,
    edits: Edit | Iterable[Edit] = (),
    tokens: int = 20,
    positions: Positions | None = None,
    project: bool = False,
    to: str | None = None,
    control: Control = 0,
    temperature: float = 0.0,
    top_p: float = 1.0,
    samples: int = 1,
    seed: int = 0,
    score: Scorer | None = None,
    most_repeats: float = MOST_REPEATS,
    most_loss_rise: float = MOST_LOSS_RISE,
) -> Any:
    """[prompt]: the continuation under `edits`, of at most `tokens` tokens, or to the end of text or turn.

    With a `direction` the result is [prompt, dose], steered as by `caseback.steer` at `block` (by default,
    the middle); dose 0 is unsteered. With `project` it is [prompt, projected], without and with the edit of
    `caseback.project_out`. `positions` and `to` are as in those two. Positions reach the new tokens if they
    are an open slice or "reply". A `control` adds the axis `vector`, with the direction first.
    A direction of one depth, such as a feature's, is added at that depth's block by default.

    A `temperature` of 0 is greedy. Above 0, tokens are drawn from the likeliest that hold `top_p` of the
    probability, and more `samples` than one add the axis `sample`. The draws depend only on `seed`, the
    prompt and the sample's number, so every dose and control gets the same.

    `score` is a function from a continuation to True or False, or to a probability. The result is then a
    Dataset, in which `text` is as above and these have its axes:

    - `score`; `loss`, in nats a token under the model without `direction` and `edits`; and `repeats`, the
      share of the text's runs of three tokens that came earlier in it.
    - `fluent`: the text is not blank, `repeats` is at most `most_repeats`, and `loss` is at most
      `most_loss_rise` above the mean of the unsteered texts.

    `behaviour` [prompt, dose] is the mean score, in which a text that is not fluent counts as 0. `rate`
    [dose] is its mean over prompts, and `low` and `high` are its 95% interval. `raw_rate` counts every text,
    and `fluency` is the share that are fluent. The controls give `control` [prompt, draw, dose] and
    `control_rate` [draw, dose].
    """
    ready(model)
    tokens, edits = arguments.whole(tokens, "tokens", 1), checked_edits(edits)
    seed, samples = arguments.whole(seed, "seed", 0), arguments.whole(samples, "samples", 1)
    sampling = Sampling(*_checked_sampling(temperature, top_p, samples), seed)
    judge = _judge(score, most_repeats, most_loss_rise)
    model.tokens.check_sources(edits)
    tokenised = _with_room(model, prompts, tokens)
    if to is not None and not project:
        raise CasebackError("`to` is where a direction is projected. Give project=True too.")
    if direction is not None:
        variants = _variants(model, direction, doses, block, positions, project, to, control, seed)
    elif positions is not None or project or isinstance(control, xr.DataArray) or control:
        raise CasebackError("`positions`, `project` and `control` are about a direction. Give one too.")
    else:
        variants = unedited()

    runs = list(product(tokenised, range(samples)))
    wanted = [Wanted(*run, (*edits, *steering)) for run in runs for steering in variants.values.flat]
    unsteered = [Wanted(*run, ()) for run in runs] if judge else []
    written = write(model, [*wanted, *unsteered], tokens, sampling)
    grid = np.array([written[text] for text in wanted], dtype=object).reshape(-1, samples, *variants.shape)
    texts = xr.DataArray(grid, variants.coords, ("prompt", "sample", *variants.dims))
    texts = texts.assign_coords(prompt=[prompt.text for prompt in tokenised], sample=range(samples))
    words = each(texts, lambda text: text.words, object).rename("text").assign_attrs(long_name=_how(sampling))
    if judge is None:
        return words if samples > 1 else words.isel(sample=0, drop=True)
    result = judge.judged(model, texts, [written[text] for text in unsteered]).assign(text=words)
    for name in {"control", "control_rate"} & set(result):
        result[name].attrs.update(variants.attrs)
    return result if samples > 1 else result.isel(sample=0, drop=True)


def _how(sampling: Sampling) -> str:
    if not sampling.temperature:
        return "Greedy text"
    nucleus = f" and top-p {sampling.top_p:g}" if sampling.top_p < 1 else ""
    return f"Text sampled at temperature {sampling.temperature:g}{nucleus}, with seed {sampling.seed}"


def _judge(score: object, most_repeats: object, most_loss_rise: object) -> Judge | None:
    if score is None:
        return None
    if not callable(score):
        raise CasebackError(f"`score` must be a function of a text, not {score!r:.60}.")
    repeats = arguments.positive(most_repeats, "most_repeats", or_zero=True)
    return Judge(score, repeats, arguments.positive(most_loss_rise, "most_loss_rise", or_zero=True))


def _variants(
    model: Model,
    direction: Direction,
    doses: Doses,
    block: int | None,
    positions: Positions | None,
    project: bool,
    to: str | None,
    control: Control,
    seed: int,
) -> xr.DataArray:
    """[..., dose] or [..., projected]: a tuple of edits for each text of a prompt."""
    if arguments.switch(project, "project") and (block is not None or doses is not DOSES):
        raise CasebackError(
            "A direction is projected out whole, at every depth. Leave out `doses` and `block`."
        )
    block = usual_block(direction, model.blocks // 2) if block is None else arguments.whole(block, "block")
    direction = fitting(model, direction)
    level = midpoint(model, direction, to) if project else None

    def edits(vectors: xr.DataArray) -> xr.DataArray:
        if project:
            removed = projections(model, vectors, AFTER_FIRST if positions is None else positions, level)
            both = xr.concat(xr.broadcast(unedited(), removed), "projected")
            return both.assign_coords(
                projected=[False, True], to="zero" if level is None else "midpoint"
            ).transpose(..., "projected")
        return additions(model, vectors, block, doses, ONWARD if positions is None else positions).squeeze(
            "block"
        )

    if (others := controls(model, direction, control, seed)) is None:
        return edits(direction)
    names = ["the direction", *(f"control {draw + 1}" for draw in range(others.sizes["draw"]))]
    every = xr.broadcast(edits(direction), *edits(others).drop_vars("draw"))
    joined = xr.concat(every, "vector", coords="minimal", compat="override")
    return joined.assign_coords(vector=names).assign_attrs(kind_of(others))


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
