"""Unembedding in float32, whatever the model's dtype.

bfloat16 holds a logit near 100 to the nearest 0.5, so most patches would change no logit at all.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from caseback.network import borrowing

WIDENED_AT_ONCE = 1 << 22  # weights: a whole unembedding would take gigabytes


@borrowing.restoring
def in_float32(forward: Callable, *args: object, **kwargs: object) -> object:
    """Call `forward` with each projection in it made in float32, an adapter's too."""
    borrowing.enter(_Widening())
    return forward(*args, **kwargs)


def widened_linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As torch's `linear`, in float32. It has a gradient for `rows` alone, and keeps no copy of `weight`."""
    product = _Product.apply(rows.float(), weight.detach())
    return product if bias is None else product.add_(bias.detach())


class _Widening(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable, types: tuple, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        # Quantised weights are subclasses, with products of their own.
        is_plain = function is linear and not types and args[1].is_floating_point()
        return (widened_linear if is_plain else function)(*args, **(kwargs or {}))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor) -> Tensor:
        context.weight, result = weight, rows.new_empty(*rows.shape[:-1], len(weight))
        for part in _parts(weight):
            result[..., part] = linear(rows, weight[part].float(), None)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple:
        weight = context.weight
        return sum(gradients[0][..., part] @ weight[part].float() for part in _parts(weight)), None


def _parts(weight: Tensor) -> Iterator[slice]:
    step = max(WIDENED_AT_ONCE // weight.shape[1], 1)
    return (slice(first, first + step) for first in range(0, len(weight), step))
