"""Sums of senders' changes, each weighted by the mask at its edge, with gradients for both.

Every receiver reads all earlier senders. Joining those anew for each block would copy and keep them L times
over, so they share one buffer, and their gradients share another. Autograd cannot see through a buffer; an
empty tensor that passes from each write to all later reads and writes tells it their order.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class _Buffers(NamedTuple):
    changes: Tensor  # [sender, token × width]
    gradients: Tensor | None


class Mixer:
    """The changes that one run's senders have made so far."""

    def __init__(self, senders: int, like: Tensor, gradients: bool) -> None:
        """`like` is a state [token, width]."""
        changes = like.new_empty(senders, like.numel())
        self._buffers = _Buffers(changes, torch.zeros_like(changes) if gradients else None)
        self._order, self._written = like.new_empty(0), 0
        self._writers: set[object] = set()

    def write(self, writer: object, changes: Tensor) -> None:
        """Add the next senders' `changes` [sender, token, width], unless `writer` is being recomputed."""
        if writer in self._writers:
            return
        self._writers.add(writer)
        rows = slice(self._written, self._written + len(changes))
        self._order, self._written = _Write.apply(changes, self._order, self._buffers, rows), rows.stop

    def read(self, mask: Tensor, base: Tensor) -> Tensor:
        """[receiver, token, width]: `base`, and the first senders' changes by `mask` [receiver, sender]."""
        return _Read.apply(mask, self._order, self._buffers, base)


class _Write(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, changes: Tensor, order: Tensor, buffers: _Buffers, rows: slice) -> Tensor:
        context.buffers, context.rows, context.shape = buffers, rows, changes.shape
        buffers.changes[rows].view(changes.shape).copy_(changes)
        return order.clone()

    @staticmethod
    def backward(context: Any, *order: Tensor) -> tuple:
        return context.buffers.gradients[context.rows].view(context.shape), *order, None, None


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, mask: Tensor, order: Tensor, buffers: _Buffers, base: Tensor) -> Tensor:
        context.mask, context.buffers = mask.detach(), buffers
        mixed = base.new_empty(len(mask), *base.shape)
        torch.addmm(base.flatten(), mask, buffers.changes[: mask.shape[1]], out=mixed.flatten(1))
        return mixed

    @staticmethod
    def backward(context: Any, *outputs: Tensor) -> tuple:
        gradient, mask, (changes, gradients) = outputs[0].flatten(1), context.mask, context.buffers
        gradients[: mask.shape[1]].addmm_(mask.T, gradient)
        return gradient @ changes[: mask.shape[1]].T, mask.new_empty(0), None, None
