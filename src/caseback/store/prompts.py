"""How captures record their prompts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from caseback.trials import Prompt


def prompt_variables(prompts: Sequence[Prompt], dim: str = "prompt") -> dict[str, Any]:
    """Dataset variables with each prompt's text and token ids, padded with −1."""
    ids = np.full((len(prompts), max((len(prompt.ids) for prompt in prompts), default=0)), -1, dtype=np.int32)
    for row, prompt in zip(ids, prompts, strict=True):
        row[: len(prompt.ids)] = prompt.ids
    return {
        f"{dim}_text": (dim, [prompt.text for prompt in prompts]),
        f"{dim}_ids": ((dim, f"{dim}_token"), ids),
    }


def text_variables(capture: xr.Dataset) -> dict[str, xr.Variable]:
    """By name, the variables that hold prompts' texts, as `prompt_variables` writes them."""
    return {
        str(name): variable
        for name, variable in capture.variables.items()
        if str(name).endswith("_text") and variable.ndim == 1 and variable.dtype.kind in "OU"
    }


def joined(captures: Sequence[xr.Dataset]) -> xr.Dataset:
    """Captures of different prompts as one, with their ids padded to the longest."""
    longest = max(one.sizes["prompt_token"] for one in captures)
    padded = [
        one.pad(prompt_token=(0, longest - one.sizes["prompt_token"]), constant_values=-1) for one in captures
    ]
    return xr.concat(padded, "prompt")
