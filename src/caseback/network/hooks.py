"""Changing a module for the length of a `with` block."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


def main_output(output: Any) -> Any:
    return output[0] if isinstance(output, tuple | list) else output


def with_main_output(output: Any, value: Tensor) -> Any:
    return (value, *output[1:]) if isinstance(output, tuple | list) else value


def main_input(args: tuple, kwargs: dict) -> Tensor:
    return args[0] if args else kwargs["hidden_states"]


def with_main_input(args: tuple, kwargs: dict, value: Tensor) -> tuple[tuple, dict]:
    return ((value, *args[1:]), kwargs) if args else (args, {**kwargs, "hidden_states": value})


@contextmanager
def standing_in(forwards: Mapping[nn.Module, Callable]) -> Iterator[None]:
    """Run other functions in place of these modules."""
    # accelerate keeps its own wrapper in the same slot.
    before = {module: vars(module).get("forward") for module in forwards}
    try:
        for module, forward in forwards.items():
            vars(module)["forward"] = forward
        yield
    finally:
        for module, previous in before.items():
            vars(module).pop("forward", None)
            if previous is not None:
                vars(module)["forward"] = previous


@contextmanager
def evaluating(model: Any, attention: str | None = None) -> Iterator[None]:
    """No dropout, no gradients and, if named, another attention function."""
    training = [module for module in model.modules() if module.training]
    config = model.config.get_text_config(decoder=True)
    before = config._attn_implementation
    try:
        for module in training:
            module.training = False
        config._attn_implementation = attention or before
        with torch.no_grad():
            yield
    finally:
        config._attn_implementation = before
        for module in training:
            module.training = True
