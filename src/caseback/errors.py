"""The errors and warnings that are meant for users."""

import re
import traceback
import warnings
from pathlib import Path

_ROOT = r"(?:file://|(?:\.\./)*\.\.)?/|(?:~|[A-Za-z]:)[\\/]+"
# The folders of an absolute path. They may have spaces in their names only where quotes show its end.
_FOLDERS = re.compile(
    rf"""(?<=['"])(?:{_ROOT})(?:[^'"\n]*[\\/])?(?=[^'"\\/\s][^'"\n]*['"])"""
    rf"""|(?<![^\s'"`“(\[=,])(?:~/|(?:{_ROOT})[^\s'"\\/]+[\\/]+)(?:[^\s'"\\/]+[\\/]+)*(?=[\w.])"""
)
_ANY_HOME = re.compile(r"(?<![\w/])(?:/home/|/Users/|[A-Za-z]:\\+Users\\+)[\w-]+(?:\.[\w-]+)*")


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
        if (kept := without_folders(why)) not in self:
            self.append(kept)
        warnings.warn(why, FallbackWarning, stacklevel=2)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def without_home(text: str) -> str:
    """`text` with `~` for a home folder in any of the usual places. It is the same on every machine."""
    return _ANY_HOME.sub("~", text)


def without_folders(message: str) -> str:
    """A message that others may read: of each absolute path, only the last part is left."""
    if (home := Path.home()).name:  # It may be anywhere, and have a space in its name.
        message = re.sub(rf"(?<![\w/])(?:file://)?{re.escape(str(home))}(?![\w-])", "~", message)
    return _FOLDERS.sub("", without_home(message))


def describe_failure(error: Exception) -> str:
    """A study's failure, for the page. An unforeseen one also says where it was raised."""
    if isinstance(error, CasebackError):
        return without_folders(str(error))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = without_folders(first_line(error))
    return f"{type(error).__name__}: {cause} (in {Path(frame.filename).name}, line {frame.lineno})"
