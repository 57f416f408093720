"""Activations that transformers spells out step by step, and that torch can do in one pass."""

from collections.abc import Callable
from functools import partial

from torch import nn
from transformers.activations import FastGELUActivation, NewGELUActivation


def fused(model: nn.Module) -> dict[nn.Module, Callable]:
    """GPT-2's GELU goes over the MLP's widest tensor eight times, which is a fifth of a sweep."""
    gelu = partial(nn.functional.gelu, approximate="tanh")
    return {
        module: gelu for module in model.modules() if type(module) in (NewGELUActivation, FastGELUActivation)
    }
