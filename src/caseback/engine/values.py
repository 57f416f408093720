"""What edits and reads mean, as arithmetic on tensors. Both executors use it."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from caseback.errors import CasebackError, NotFiniteError
from caseback.trials import (
    Add,
    Edit,
    Logits,
    LogProb,
    Output,
    Patch,
    Replace,
    Rotate,
    SetCoordinates,
    Site,
    Subspace,
)


def edited(edit: Edit, values: Tensor, donated: Tensor | None) -> Tensor:
    """`values` [position, width] after `edit`. `donated` holds what `Trial.donor` asked for."""

    def given(array: np.ndarray) -> Tensor:
        if np.shape(array)[-1:] != values.shape[-1:]:
            raise CasebackError(
                f"An edit of shape {np.shape(array)} does not fit {edit.site}, of width {values.shape[-1]}."
            )
        return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=values.device)

    def coordinates(subspace: Subspace, states: Tensor) -> Tensor:
        centred = states.float() if subspace.origin is None else states - given(subspace.origin)
        return centred @ given(subspace.reader).T

    def moved(subspace: Subspace, wanted: Tensor) -> Tensor:
        return values + (wanted - coordinates(subspace, values)) @ given(subspace.basis.T)

    match edit:
        case Patch() if donated is not None:
            result = donated
        case Replace():
            result = given(edit.value).expand_as(values)
        case Add():
            result = values + given(edit.vector)
        case SetCoordinates():
            wanted = torch.tensor(np.array(edit.coordinates), dtype=torch.float32, device=values.device)
            result = moved(edit.subspace, wanted)
        case Rotate() if donated is not None:
            cos, sin = math.cos(edit.angle), math.sin(edit.angle)
            turn = torch.tensor([[cos, sin], [-sin, cos]], device=values.device)
            result = moved(edit.plane, coordinates(edit.plane, donated) @ turn)
        case _:
            raise CasebackError(f"{type(edit).__name__} is not an edit that the engine can make.")
    return result.to(values.dtype)


def lengths(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values, dim=-1, dtype=torch.float32)


def read_output(
    read: Output, logits: Tensor, rows: list[int], normalisers: Callable[[], Tensor]
) -> np.ndarray:
    """`read`, from `rows` of `logits` [row, vocabulary], whose log-sum-exp is `normalisers()` [row]."""
    if isinstance(read, LogProb):
        return finite(logits[rows, list(read.tokens)] - normalisers()[rows], "the output")
    if isinstance(read, Logits):
        return finite(
            logits[rows] if read.tokens is None else logits[:, list(read.tokens)][rows], "the output"
        )
    best = logits[rows].topk(read.count)
    finite(best.values[:, 0], "the output")  # A NaN sorts first.
    return best.indices.cpu().numpy()


def finite(values: Tensor, where: Site | str) -> np.ndarray:
    """`values` in float32, which also keeps norms and variances of half-precision states from overflowing."""
    array = values.float().cpu().numpy()
    if not np.isfinite(array).all():
        place = where if isinstance(where, str) else f"{where.kind} {where.level}"
        raise NotFiniteError(
            f"The model gave an infinity or a NaN at {place}. Check its weights and any edits, "
            "and load it in float32 if it is in half precision."
        )
    return array
