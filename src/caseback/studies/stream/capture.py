"""Streams ordinary text through the model, and keeps the residual statistics."""

import warnings
from itertools import islice

import xarray as xr

from caseback.methods import covariances
from caseback.methods.residual import FewTokensWarning, residual_statistics, window_statistics
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Memory, Setup, Shape, Slowdown, reads_users_text
from caseback.studies.ordinary import ordinary_windows
from caseback.studies.stream.design import Settings
from caseback.trials import Prompt

SLOWDOWN = Slowdown(batched=1, reference=1)


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    settings = setup.settings_as(Settings)
    windows = min(settings.twin_windows, settings.windows) if setup.role == "twin" else settings.windows
    return windows * (settings.window + settings.lens_positions * (shape.blocks + 1) * shape.unembedding)


def memory_needed(setup: Setup, shape: Shape) -> Memory:
    """A covariance for each depth, or as many as there is room for."""
    return Memory(on_host=covariances.planned_bytes(shape.blocks + 1, shape.width))


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """What `residual_statistics` gives for windows of ordinary text, those windows, and `anchor_token`."""
    positions, prompts = setup.settings_as(Settings).lens_positions, _windows(model, setup)
    with warnings.catch_warnings(action="ignore", category=FewTokensWarning):  # The page gives this warning.
        statistics = residual_statistics(model, prompts, lens_positions=positions, seed=setup.plan.seed)
    # The longest token of each window that has an anchor, at the depth with most. A user's is not quoted.
    most = statistics[["anchors", "longest_position"]].isel(
        depth=int(statistics.anchors.sum("window").argmax("depth"))
    )
    tokens = [
        model.tokens.label(prompt.ids[position]) if count and not reads_users_text(setup.plan) else ""
        for prompt, count, position in zip(
            prompts, most.anchors.values, most.longest_position.values, strict=True
        )
    ]
    return statistics.assign(**prompt_variables(prompts, "window"), anchor_token=("window", tokens))


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The first few windows, with no count of directions. No verdict rests on them."""
    settings = setup.settings_as(Settings)
    prompts = _windows(model, setup)[: settings.twin_windows]
    return window_statistics(model, prompts, settings.lens_positions, setup.plan.seed)


def _windows(model: Model, setup: Setup) -> list[Prompt]:
    settings = setup.settings_as(Settings)
    window = min(settings.window, model.network.context or settings.window)
    count = settings.model_copy(update={"window": window}).windows
    return list(islice(ordinary_windows(model, setup, window), count))
