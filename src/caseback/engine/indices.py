"""A batch's indices, which go to the device in one piece. Each separate copy would wait for a GPU's work."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Index = Callable[[], Tensor]  # to be called once the indices have been sent


class Indices:
    """Add them all, then send them, then use them."""

    def __init__(self) -> None:
        self._arrays: list[np.ndarray] = []
        self._length = 0
        self._sent: Tensor | None = None

    def add(self, values: ArrayLike) -> Index:
        """Whole numbers in any shape."""
        array = np.asarray(values, dtype=np.int64)
        first, stop, shape = self._length, self._length + array.size, array.shape
        self._arrays.append(array.ravel())
        self._length = stop

        def sent() -> Tensor:
            assert self._sent is not None
            return self._sent[first:stop].view(shape)

        return sent

    def send(self, device: torch.device) -> None:
        """Make the one copy."""
        self._sent = torch.from_numpy(np.concatenate(self._arrays)).to(device)
        self._arrays.clear()
