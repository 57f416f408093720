"""A user's own encoder and decoder, as a `Coder`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from caseback.errors import CasebackError, first_line
from caseback.network.tracing import tolerance
from caseback.sparse.coder import Coder
from caseback.trials.values import numbers

_ROWS_AT_ONCE = 1024


@torch.no_grad()
def wrapped(encode: Any, decode: Any, bias: Any, sample: Tensor) -> Coder:
    """They are tried on a `sample` [token, width] of their inputs. `decode` may be a matrix."""
    if not callable(encode):
        raise CasebackError(f"`encode` must be a function from states to features, not {encode!r:.60}.")
    encoder = partial(_called, encode, "encode")
    activations = encoder(sample)
    if not callable(decode):
        matrix, offset = _given(decode, bias, activations)
    elif bias is not None:
        raise CasebackError("A function `decode` adds its own bias. Leave out `bias`, or give a matrix.")
    else:
        matrix, offset = _measured(decode, activations)
    return Coder(encoder, matrix, offset, sample.shape[1])


def _given(matrix: Any, bias: Any, activations: Tensor) -> tuple[Tensor, Tensor]:
    rows = numbers(matrix, "`decode`, a function or a matrix [feature, width],", axes=(2,))
    offset = np.zeros(rows.shape[1]) if bias is None else numbers(bias, "`bias`", axes=(1,))
    if rows.shape != (activations.shape[1], len(offset)):
        raise CasebackError(
            f"`decode` is {list(rows.shape)}, for {activations.shape[1]} features and a bias of "
            f"{len(offset)}. Give [feature, width], which is the transpose of a Linear's weight."
        )
    return torch.tensor(rows).to(activations), torch.tensor(offset).to(activations)


def _measured(decode: Callable, activations: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and the bias of an affine `decode`, from each feature by itself."""
    decoder, count = partial(_called, decode, "decode"), activations.shape[1]
    # A large power of two, so that the bias does not round a row away in half precision.
    size, every = 256.0, torch.arange(count, device=activations.device)
    bias = decoder(activations.new_zeros(1, count))[0]
    rows = [decoder(size * (some[:, None] == every).float()) - bias for some in every.split(_ROWS_AT_ONCE)]
    matrix, decoded = torch.cat(rows) / size, decoder(activations)
    weight = _weight(decode)
    allowed = 10 * tolerance(torch.float32) if weight is None else max(1e-3, tolerance(weight.dtype))
    if not (activations @ matrix + bias - decoded).norm() <= allowed * decoded.norm():
        raise CasebackError(
            "`decode` is not activations @ matrix + bias, so a feature has no one direction. Move any "
            "normalisation or activation into `encode`."
        )
    return matrix, bias


def _called(function: Callable, name: str, values: Tensor) -> Tensor:
    """A module, or a module's method, gets its own device and dtype. Each gets a copy to change."""
    weight = _weight(function)
    try:
        result = function(values.to(values if weight is None else weight, copy=True))
    except Exception as error:  # It is the user's code, and may raise anything.
        raise CasebackError(
            f"`{name}` failed on a tensor of {list(values.shape)} on {values.device} ({first_line(error)}). "
            "Check that it was made for this site."
        ) from error
    if not isinstance(result, Tensor | np.ndarray) or result.shape[:-1] != values.shape[:-1]:
        given = list(result.shape) if hasattr(result, "shape") else f"a {type(result).__name__}"
        raise CasebackError(f"`{name}` must return one tensor with a row for each token, not {given}.")
    return torch.as_tensor(result).detach().to_dense().to(values)


def _weight(function: Callable) -> Tensor | None:
    owner = getattr(function, "__self__", function)
    weights = owner.parameters() if isinstance(owner, nn.Module) else ()
    return next((weight for weight in weights if weight.is_floating_point()), None)
