"""Other ways to make a model's matrix products on a CPU. None changes a weight or keeps a copy."""

import os
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from caseback.engine.settings import Kernel
from caseback.errors import CasebackError
from caseback.network import borrowing
from caseback.network.precision import widened_linear

Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def _onednn(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """torch's own choice for float32 is MKL, which leaves much of an AMD processor idle."""
    flat = rows.reshape(-1, rows.shape[-1])
    # oneDNN compiles and keeps code for each number of rows, so that number is rounded up to one of a few.
    spare = -len(flat) % (1 << max(len(flat).bit_length() - 4, 0))
    padded = torch.cat([flat, flat[:spare]]) if spare else flat
    result = torch.ops.mkldnn._linear_pointwise(padded, weight, bias, "none", [], "")
    return result[: len(flat)].view(*rows.shape[:-1], len(weight))


def _numpy(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """NumPy brings its own library, OpenBLAS as a rule, which beats both of torch's on some processors."""
    with np.errstate(all="ignore"):  # As in torch, an overflow shows in the result.
        result = torch.from_numpy(rows.reshape(-1, rows.shape[-1]).numpy() @ weight.detach().numpy().T)
    return (result if bias is None else result.add_(bias)).view(*rows.shape[:-1], len(weight))


def _widened(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A processor with no half-precision instructions is faster in float32, conversions and all."""
    return widened_linear(rows, weight, bias).to(rows.dtype)


_KERNELS: dict[str, Linear] = {"onednn": _onednn, "numpy": _numpy, "widened": _widened}


def others(dtype: torch.dtype) -> list[Kernel]:
    """The kernels that this machine has beside "stock"."""
    if dtype != torch.float32:
        return ["widened"]
    found: list[Kernel] = ["onednn"] if torch.backends.mkldnn.is_available() else []
    # NumPy's threads and torch's would spin while they wait for each other. This variable limits both.
    return [*found, "numpy"] if os.environ.get("OMP_NUM_THREADS") == "1" else found


def use(kernel: Kernel) -> None:
    """Make matrix products with `kernel`, until the `borrowing.restoring` function that asked for it ends."""
    if kernel == "onednn" and not torch.backends.mkldnn.is_available():
        raise CasebackError("This run was begun with oneDNN, which this torch lacks. Use another folder.")
    if kernel != "stock":
        borrowing.enter(_Products(_KERNELS[kernel]))


@borrowing.restoring
def product(kernel: Kernel, rows: Tensor, weight: Tensor) -> Tensor:
    """[row, output]: `rows` [row, input] times `weight` [output, input], as a block would make it."""
    use(kernel)
    return linear(rows, weight, None)


class _Products(TorchFunctionMode):
    def __init__(self, kernel: Linear) -> None:
        super().__init__()
        self.kernel = kernel

    def __torch_function__(
        self, function: Callable, types: tuple, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        if function is linear and len(args) == 3:
            return self.kernel(*args)
        if function is torch.addmm and not kwargs and args[0].ndim == 1:
            bias, rows, weight = args
            return self.kernel(rows, weight.T, bias)
        return function(*args, **(kwargs or {}))
