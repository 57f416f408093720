"""Steers neutral prompts and ordinary text with each contrast's direction, and with its controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from caseback.maths.doses import shuffled_directions
from caseback.methods.directions import difference
from caseback.methods.generate import generate
from caseback.methods.steer import steer, steered_loss
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.ordinary import ordinary_windows
from caseback.studies.steering import design
from caseback.trials import Prompt

PROMPTS_IN_A_PART = 12
SLOWDOWN = Slowdown(batched=1, reference=9.7)


@dataclass(frozen=True)
class _Results:
    """A contrast's results, by the axis along which each is joined to those of other contrasts."""

    prompt: xr.Dataset
    sentence: xr.Dataset
    sample: xr.Dataset
    contrast: xr.Dataset


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    design.check_settings(setup.settings)
    settings, contrasts = setup.settings_as(design.Settings), design.checked(setup.stimuli).values()
    above = 1 - np.arange(1, shape.blocks + 1) / shape.blocks  # the share of the stack after each block
    doses, few, half = len(settings.doses) - 1, settings.band_draws, above[design.middle(shape.blocks)]
    sweep = doses * (above.sum() + few * above[design.quarters(shape.blocks)].sum())
    prompt = sweep + (4 * settings.draws + 2 * design.FOLDS) * half + 30
    text = settings.window * settings.windows
    samples = 3 * settings.samples * (settings.sample_tokens + 5)
    steered = sum(
        prompt * len(contrast.prompts[: settings.prompts])
        + 9 * len(contrast.positive + contrast.negative)
        + samples
        for contrast in contrasts
    )
    return float(steered + text * (2 + (2 * few + doses * len(contrasts)) * (half + shape.unembedding)))


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """`log_odds` [prompt, block, dose], the same for the controls, losses in nats, and continuations."""
    settings, contrasts = setup.settings_as(design.Settings), design.checked(setup.stimuli)
    length = min(settings.window, model.network.context or settings.window)
    text = list(islice(ordinary_windows(model, setup, length), settings.windows))
    parts = [_contrast(model, setup, name, contrast, text) for name, contrast in contrasts.items()]
    # Contrasts differ in their counts of prompts, sentences and samples, so each axis is joined by itself.
    by_prompt = xr.concat([part.prompt for part in parts], "prompt")
    by_sentence = xr.concat([part.sentence for part in parts], "sentence")
    by_sample = xr.concat([part.sample for part in parts], "sample")
    by_contrast = xr.concat([part.contrast for part in parts], "contrast")
    random = _drawn(setup.rng("text").normal(size=(settings.band_draws, by_sentence.sizes["width"])))
    loss = _losses(model, setup, text, random, settings.extremes)
    prompts = [model.prompt(prompt) for prompt in by_prompt.prompt.values.tolist()]
    sentences = [model.prompt(sentence) for sentence in by_sentence.sentence.values.tolist()]
    return (
        xr.merge([by_prompt, by_sentence, by_sample, by_contrast], join="exact", compat="equals")
        .drop_vars(["prompt", "sentence"])
        .assign(random_loss=loss.rename(draw="band_draw", dose="extreme"))
        .assign(prompt_variables(prompts) | prompt_variables(sentences, "sentence"))
        .assign(prompt_variables(text, "window"))
    )


def _contrast(
    model: Model, setup: Setup, name: str, contrast: design.Contrast, text: list[Prompt]
) -> _Results:
    settings, middle = setup.settings_as(design.Settings), design.middle(model.blocks)
    prompts, positive = contrast.prompts[: settings.prompts], len(contrast.positive)
    states = model.states(contrast.positive + contrast.negative)
    direction = difference(states[:positive], states[positive:])
    sources = states.sel(depth=middle + 1, drop=True)
    random = setup.rng(f"random {name}").normal(size=(settings.draws, states.sizes["width"]))
    shuffled = shuffled_directions(sources.values, positive, settings.draws, setup.rng(f"shuffled {name}"))

    def steered(vectors: xr.DataArray, **options: Any) -> xr.Dataset:
        def on(some: list[str]) -> xr.Dataset:
            odds = steer(
                model, some, vectors, contrast.positive_words, contrast.negative_words, **options
            ).log_odds
            return odds.to_dataset()

        return setup.parts.along("prompt", on, prompts, PROMPTS_IN_A_PART)

    def control(vectors: np.ndarray) -> xr.DataArray:
        odds = steered(_drawn(vectors), doses=settings.extremes, blocks=middle).log_odds
        return _at_middle(odds).rename(dose="extreme")

    band = steered(
        _drawn(random[: settings.band_draws]),
        doses=settings.doses,
        blocks=design.quarters(model.blocks),
    )
    by_prompt = {
        "log_odds": steered(direction, doses=settings.doses).log_odds,
        "random": control(random),
        "shuffled": control(shuffled),
        "left_out": control(design.left_out_directions(sources.values, positive)).rename(draw="fold"),
        "band": band.log_odds.drop_vars("norm").rename(draw="band_draw", block="quarter"),
        "prompt_contrast": ("prompt", [name] * len(prompts)),
    }
    by_sentence = {
        "sentence_state": sources.rename(prompt="sentence"),
        "sentence_contrast": ("sentence", [name] * len(sources)),
        "sentence_positive": ("sentence", np.arange(len(sources)) < positive),
    }
    loss = _losses(model, setup, text, direction, settings.doses)
    by_contrast = {"loss": loss.expand_dims(contrast=[name])}
    samples = setup.parts.one(
        partial(_samples, model, settings, name, prompts[: settings.samples], direction)
    )
    return _Results(xr.Dataset(by_prompt), xr.Dataset(by_sentence), samples, xr.Dataset(by_contrast))


def _losses(
    model: Model, setup: Setup, text: list[Prompt], vectors: xr.DataArray, doses: Sequence[float]
) -> xr.DataArray:
    """The loss on ordinary text, steered at the middle block."""

    def measured() -> xr.Dataset:
        loss = steered_loss(model, text, vectors, doses=doses, blocks=design.middle(model.blocks))
        return xr.Dataset({"loss": _at_middle(loss)})

    return setup.parts.one(measured).loss


def _samples(
    model: Model, settings: design.Settings, name: str, prompts: list[str], direction: xr.DataArray
) -> xr.Dataset:
    (low, high), tokens = settings.extremes, settings.sample_tokens
    if context := model.network.context:
        tokens = min(tokens, context + 1 - max(len(model.prompt(prompt).ids) for prompt in prompts))
    block = design.middle(model.blocks)
    texts = generate(model, prompts, direction, doses=[low, 0, high], block=block, tokens=tokens)
    variables = {
        "sample_text": (("sample", "sample_dose"), texts.values),
        "sample_prompt": ("sample", prompts),
        "sample_contrast": ("sample", [name] * len(prompts)),
    }
    return xr.Dataset(variables, {"sample_dose": texts.dose.values})


def _drawn(vectors: np.ndarray) -> xr.DataArray:
    return xr.DataArray(vectors, dims=("draw", "width"))


def _at_middle(values: xr.DataArray) -> xr.DataArray:
    return values.isel(block=0, drop=True)
