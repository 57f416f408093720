"""Steers neutral prompts and ordinary text with each contrast's direction, and with its controls."""

from functools import partial
from itertools import islice

import numpy as np
import xarray as xr

from caseback.inputs.text import windows
from caseback.maths.doses import shuffled_directions
from caseback.methods.directions import difference
from caseback.methods.generate import generate
from caseback.methods.steer import steer, steered_loss
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.studies.steering import design
from caseback.trials import Prompt

_AXES = ("prompt", "sentence", "sample", "contrast")


def cost(setup: Setup, shape: Shape) -> float:
    design.check_settings(setup.settings)
    settings, contrasts = setup.settings, design.checked(setup.stimuli).values()
    above = 1 - np.arange(1, shape.blocks + 1) / shape.blocks  # the share of the stack after each block
    doses, few, half = len(settings["doses"]) - 1, settings["band_draws"], above[design.middle(shape.blocks)]
    sweep = doses * (above.sum() + few * above[design.quarters(shape.blocks)].sum())
    prompt = sweep + 4 * settings["draws"] * half + 30
    text = settings["window"] * settings["windows"]
    samples = 3 * settings["samples"] * (settings["sample_tokens"] + 5)
    steered = sum(
        prompt * len(own.prompts[: settings["prompts"]]) + 9 * len(own.positive + own.negative) + samples
        for own in contrasts
    )
    return float(steered + text * (2 + (2 * few + doses * len(contrasts)) * (half + shape.unembedding)))


def capture(model: Model, setup: Setup) -> xr.Dataset:
    settings, contrasts = setup.settings, design.checked(setup.stimuli)
    length = min(settings["window"], model.network.context or settings["window"])
    text = list(
        islice(windows(setup.text, model.tokens.encode, length, model.tokens.start), settings["windows"])
    )
    parts = [_contrast(model, setup, name, own, text) for name, own in contrasts.items()]
    # Contrasts differ in their counts of prompts, sentences and samples, so each axis is joined by itself.
    joined = [xr.concat(same, axis) for axis, same in zip(_AXES, zip(*parts, strict=True), strict=True)]
    random = _drawn(setup.rng("text").normal(size=(settings["band_draws"], joined[1].sizes["width"])))
    loss = steered_loss(model, text, random, doses=_extremes(setup), blocks=design.middle(model.blocks))
    prompts, sentences = (
        [model.prompt(text) for text in part[axis].values.tolist()]
        for axis, part in zip(_AXES[:2], joined, strict=False)
    )
    return (
        xr.merge(joined, join="exact", compat="equals")
        .drop_vars(["prompt", "sentence"])
        .assign(random_loss=_at_middle(loss).rename(draw="band_draw", dose="extreme"))
        .assign(prompt_variables(prompts) | prompt_variables(sentences, "sentence"))
        .assign(prompt_variables(text, "window"))
    )


def _contrast(
    model: Model, setup: Setup, name: str, own: design.Contrast, text: list[Prompt]
) -> list[xr.Dataset]:
    """A dataset along each of _AXES."""
    settings, middle = setup.settings, design.middle(model.blocks)
    prompts, positive = own.prompts[: settings["prompts"]], len(own.positive)
    states = model.states(own.positive + own.negative)
    direction, sources = (
        difference(states[:positive], states[positive:]),
        states.sel(depth=middle + 1, drop=True),
    )
    random = setup.rng(f"random {name}").normal(size=(settings["draws"], states.sizes["width"]))
    shuffled = shuffled_directions(sources.values, positive, settings["draws"], setup.rng(f"shuffled {name}"))
    steered = partial(steer, model, prompts, positive=own.positive_words, negative=own.negative_words)

    def control(vectors: np.ndarray) -> xr.DataArray:
        odds = steered(_drawn(vectors), doses=_extremes(setup), blocks=middle).log_odds
        return _at_middle(odds).rename(dose="extreme")

    band = steered(
        _drawn(random[: settings["band_draws"]]),
        doses=settings["doses"],
        blocks=design.quarters(model.blocks),
    )
    by_prompt = {
        "log_odds": steered(direction, doses=settings["doses"]).log_odds,
        "random": control(random),
        "shuffled": control(shuffled),
        "band": band.log_odds.drop_vars("norm").rename(draw="band_draw", block="quarter"),
        "prompt_contrast": ("prompt", [name] * len(prompts)),
    }
    by_sentence = {
        "sentence_state": sources.rename(prompt="sentence"),
        "sentence_contrast": ("sentence", [name] * len(sources)),
        "sentence_positive": ("sentence", np.arange(len(sources)) < positive),
    }
    loss = _at_middle(steered_loss(model, text, direction, doses=settings["doses"], blocks=middle))
    by_contrast = {"loss": loss.expand_dims(contrast=[name])}
    samples = _samples(model, setup, name, prompts[: settings["samples"]], direction)
    return [xr.Dataset(by_prompt), xr.Dataset(by_sentence), samples, xr.Dataset(by_contrast)]


def _samples(
    model: Model, setup: Setup, name: str, prompts: list[str], direction: xr.DataArray
) -> xr.Dataset:
    (low, high), tokens = _extremes(setup), setup.settings["sample_tokens"]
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


def _extremes(setup: Setup) -> list[float]:
    return [min(setup.settings["doses"]), max(setup.settings["doses"])]


def _drawn(vectors: np.ndarray) -> xr.DataArray:
    return xr.DataArray(vectors, dims=("draw", "width"))


def _at_middle(values: xr.DataArray) -> xr.DataArray:
    return values.isel(block=0, drop=True)
