"""Streams ordinary text through the model, and keeps the residual statistics."""

import math
import warnings
from itertools import islice

import xarray as xr

from caseback.methods import covariances
from caseback.methods.residual import FewTokensWarning, residual_statistics
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Memory, Setup, Shape, Slowdown
from caseback.studies.ordinary import ordinary_windows
from caseback.studies.stream.design import Settings

SLOWDOWN = Slowdown(batched=1, reference=1)


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    settings = setup.settings_as(Settings)
    lens = settings.lens_positions * (shape.blocks + 1) * shape.unembedding
    return _count(settings.tokens, settings.window) * (settings.window + lens)


def memory_needed(setup: Setup, shape: Shape) -> Memory:
    """A covariance for each depth, or as many as there is room for."""
    return Memory(on_host=covariances.planned_bytes(shape.blocks + 1, shape.width))


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """What `residual_statistics` gives for windows of the ordinary text, and those windows."""
    settings = setup.settings_as(Settings)
    window = min(settings.window, model.network.context or settings.window)
    stream = ordinary_windows(model, setup, window)
    prompts = list(islice(stream, _count(settings.tokens, window)))
    with warnings.catch_warnings(action="ignore", category=FewTokensWarning):  # The page gives this warning.
        statistics = residual_statistics(
            model, prompts, lens_positions=settings.lens_positions, seed=setup.plan.seed
        )
    return statistics.assign(prompt_variables(prompts, "window"))


def _count(tokens: int, window: int) -> int:
    """The windows that hold so many tokens, not counting the first of each."""
    return math.ceil(tokens / max(window - 1, 1))
