"""Streams ordinary text through the model, and keeps the residual statistics."""

import math
import warnings
from itertools import islice

import xarray as xr

from caseback.inputs.text import windows
from caseback.methods.residual import FewTokensWarning, residual_statistics
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape


def cost(setup: Setup, shape: Shape) -> float:
    window = setup.settings["window"]
    lens = setup.settings["lens_positions"] * (shape.blocks + 1) * shape.unembedding
    return _count(setup, window) * (window + lens)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    window = min(setup.settings["window"], model.network.context or setup.settings["window"])
    stream = windows(setup.text, model.tokens.encode, window, model.tokens.start)
    prompts = list(islice(stream, _count(setup, window)))
    with warnings.catch_warnings(action="ignore", category=FewTokensWarning):  # The page gives this warning.
        statistics = residual_statistics(
            model, prompts, lens_positions=setup.settings["lens_positions"], seed=setup.plan.seed
        )
    return statistics.assign(prompt_variables(prompts, "window"))


def _count(setup: Setup, window: int) -> int:
    return math.ceil(setup.settings["tokens"] / max(window - 1, 1))
