"""The arguments of the functions that make and read runs. Each is what was plainly meant, or is refused."""

import os
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from caseback.errors import CasebackError

MOST_SEED = 2**62  # With a twin's offset, it still fits torch's generator.
_Number = int | float | np.integer | np.floating


def wrong(name: str, value: object, wanted: str) -> CasebackError:
    """The refusal of `value` for the argument `name`."""
    return CasebackError(f"`{name}` must be {wanted}, not {' '.join(reprlib.repr(value).split())}.")


def path(value: object, name: str) -> Path:
    """A path, which need not exist. A leading `~` is the home folder."""
    if not isinstance(value, str | bytes | os.PathLike) or not os.fspath(value):
        raise wrong(name, value, "a path")
    found = Path(os.path.expanduser(os.fsdecode(value)))  # noqa: PTH111 (pathlib's raises on `~$a.xlsx`)
    try:
        found.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise CasebackError(
            f"Cannot use the path {reprlib.repr(str(found))}: {cause}. Give another."
        ) from error
    return found


def seed(value: object) -> int:
    """A whole number, 0 or more."""
    if (
        isinstance(value, _Number)
        and not isinstance(value, bool)
        and 0 <= value <= MOST_SEED
        and value % 1 == 0
    ):
        return int(value)
    raise wrong("seed", value, "a whole number, 0 or more and at most 2**62")


def switch(value: object, name: str) -> bool:
    """True or False. Text is refused, since "no" would be true."""
    if value is not None and not (isinstance(value, int | np.bool_ | np.integer) and value in (0, 1)):
        raise wrong(name, value, "True or False")
    return bool(value)


def several(value: object, name: str, wanted: str) -> list[object]:
    """The items of a list, tuple, array or generator. A lone text or path is one item."""
    if isinstance(value, str | bytes | os.PathLike):
        return [value]
    if isinstance(value, Mapping) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) != 1:
        raise wrong(name, value, wanted)
    return list(value)


def names(value: object, name: str) -> list[str]:
    """One name, or several."""
    wanted = "a name or a list of names"
    items = several(value, name, wanted)
    if not all(isinstance(item, str) for item in items):
        raise wrong(name, value, wanted)
    return list(map(str, items))
