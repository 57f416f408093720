"""The errors and warnings that are meant for users."""

import traceback
import warnings
from pathlib import Path


class CasebackError(Exception):
    """Something that the user can mend. The message gives the cause and the remedy."""


class UnsupportedError(CasebackError):
    """The model lacks the part that was asked for, or the self-check could not prove it."""


class NotFiniteError(CasebackError):
    """The model produced an infinity or a NaN."""


class CasebackWarning(UserWarning):
    """An input was read in one way, and may have been meant in another. The message says how to choose."""


class FallbackWarning(CasebackWarning):
    """Caseback did not use its first choice of engine, dtype, part or encoding. The message says why."""


class Fallbacks(list[str]):
    """The fallbacks that a model has taken, for the receipt."""

    def note(self, why: str) -> None:
        """Warn of a fallback, and keep its reason once."""
        if why not in self:
            self.append(why)
        warnings.warn(why, FallbackWarning, stacklevel=2)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def describe_failure(error: Exception) -> str:
    """A study's failure, for the page. An unforeseen one also says where it was raised, without the path."""
    if isinstance(error, CasebackError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"{type(error).__name__}: {first_line(error)} (in {Path(frame.filename).name}, line {frame.lineno})"
    )
