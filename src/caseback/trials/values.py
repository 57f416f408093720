"""Copies of what a trial is made from, so that nothing which the caller changes later can change it."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from caseback.errors import CasebackError, NotFiniteError


def settle(frozen: object, **fields: object) -> None:
    """Set fields of a frozen dataclass while it is being made."""
    vars(frozen).update(fields)


def is_whole(value: object) -> bool:
    """Whether `value` is a whole number. Python counts True and False among them, and this does not."""
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def are_plain_ints(values: Iterable) -> bool:
    """The usual case, tested quickly: a sweep makes its trials by the thousand."""
    return {int}.issuperset(map(type, values))


def plain(value: Any) -> Any:
    """An array, a tensor or a Series as Python's own lists or numbers. Anything else is left as it is."""
    value = getattr(value, "data", value) if hasattr(value, "dims") else value  # xarray has no `tolist`.
    return value.tolist() if hasattr(value, "tolist") else value


def whole_numbers(values: Any, name: str) -> tuple[int, ...]:
    """Token ids, or other whole numbers, from any ordered collection of them."""
    if type(values) in (tuple, list) and are_plain_ints(values):
        return tuple(values)
    try:
        items = tuple(map(plain, plain(values)))
    except TypeError:
        items = (None,)
    if isinstance(values, set | frozenset | bytes) or not all(map(is_whole, items)):
        raise CasebackError(f"{name} must be a list of whole numbers, not {values!r:.60}.")
    return tuple(map(int, items))


def refuse_a_mask(indices: Sequence, name: str) -> None:
    """Nobody lists 0 and 1 again and again as indices, though a mask that is cast to numbers does."""
    is_repeated = len(indices) > 2 and len(set(indices)) < len(indices)
    if is_repeated and not isinstance(indices[0], bool) and set(np.ravel(indices).tolist()) <= {0, 1}:
        raise CasebackError(
            f"{name}, {list(indices)!r:.60}, would be read as indices, and not as a mask of 0 and 1. "
            "Give the indices at which the mask is 1, each once."
        )


def numbers(values: Any, name: str, axes: tuple[int, ...] = (1, 2)) -> np.ndarray:
    """A finite array that cannot be written to, with one of these numbers of `axes`. It may be a tensor."""
    if hasattr(values, "detach"):  # numpy takes no bfloat16, no gradient and no other device.
        values = values.detach().cpu().double().numpy()
    try:
        array = np.array(values)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf" or not array.size:
        raise CasebackError(f"{name} must be an array of numbers, not {values!r:.60}.")
    if array.ndim not in axes:
        wanted = "one number" if axes == (0,) else f"an array with {' or '.join(map(str, axes))} axes"
        raise CasebackError(f"{name} has the shape {array.shape}. Give {wanted}.")
    if not np.isfinite(array).all():
        raise NotFiniteError(f"{name} holds an infinity or a NaN. Give finite numbers.")
    array.flags.writeable = False
    return array
