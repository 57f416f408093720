"""What edits and reads mean, as arithmetic on tensors. Every executor uses it."""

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


def edited(edit: Edit, values: Tensor, donated: Tensor | None, ranks: list[int] | None = None) -> Tensor:
    """`values` [position, width] after `edit`. `donated` holds what `Trial.donor` asked for.

    If `values` are at only some of the edit's positions, `ranks` says which: 0 for its first, and so on.
    """

    def tensor(array: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=values.device)

    def given(rows: np.ndarray) -> Tensor:
        return tensor(rows[ranks] if ranks and rows.ndim == 2 and len(rows) > 1 else rows)

    def coordinates(subspace: Subspace, states: Tensor) -> Tensor:
        centred = states.float() if subspace.origin is None else states - tensor(subspace.origin)
        return centred.float() @ tensor(subspace.reader).T

    def moved(subspace: Subspace, wanted: Tensor) -> Tensor:
        return values + (wanted - coordinates(subspace, values)) @ tensor(subspace.basis.T)

    match edit:
        case Patch() if donated is not None:
            result = donated
        case Replace():
            result = given(edit.value).expand_as(values)
        case Add():
            result = values + given(edit.vector)
        case SetCoordinates():
            result = moved(edit.subspace, given(edit.coordinates))
        case Rotate() if donated is not None:
            cos, sin = math.cos(edit.angle), math.sin(edit.angle)
            turn = tensor(np.array([[cos, sin], [-sin, cos]]))
            result = moved(edit.plane, coordinates(edit.plane, donated) @ turn)
        case _:
            raise CasebackError(f"{type(edit).__name__} is not an edit that the engine can make.")
    return result.to(values.dtype)


def given_rows(edit: Edit) -> np.ndarray | None:
    """The numbers that `edit` brings with it, if any: one row for all its positions, or a row for each."""
    match edit:
        case Replace():
            return edit.value
        case Add():
            return edit.vector
        case SetCoordinates():
            return edit.coordinates
    return None


def lengths(values: Tensor) -> Tensor:
    """[...]: the Euclidean length of `values` [..., width], in float32."""
    return torch.linalg.vector_norm(
        values.float() if values.itemsize > 4 else values, dim=-1, dtype=torch.float32
    )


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
    values, tokens = highest(logits[rows], read.count)
    finite(values[:, 0], "the output")
    return tokens.cpu().numpy()


def highest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` highest of `scores` [row, token], and their tokens. A NaN comes first."""
    if count > 1:
        return scores.topk(count)
    # Of equals, both of these give the first, as greedy decoding does. NumPy's is several times as quick.
    if scores.is_cpu and scores.dtype == torch.float32:
        tokens = torch.from_numpy(scores.detach().numpy().argmax(-1, keepdims=True))
        return scores.gather(-1, tokens), tokens
    return scores.max(-1, keepdim=True)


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
