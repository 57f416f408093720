"""A user's file as bytes or text, and what a study's reader makes of it."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from caseback.claims.plan import LeftOut
from caseback.errors import CasebackError, FallbackWarning

MEGABYTE = 1 << 20
# In order of preference, since nearly any bytes are also Windows-1252.
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252 (cp1252)"}
_GIBBERISH = 0.2  # charset-normalizer's usual limit of `chaos`, which only Windows-1252 is held to
_noted: ContextVar[list[str]] = ContextVar("fallbacks")


@dataclass(frozen=True)
class FileStimuli:
    """`tables` hold plain JSON values, and take the place of the study's own tables of the same names."""

    tables: Mapping[str, object]
    left_out: Sequence[LeftOut] = ()  # shown in the terminal and on the page


@contextmanager
def noting_fallbacks() -> Iterator[list[str]]:
    """A list that gains the warning about each file that is read here and is not UTF-8."""
    token = _noted.set([])
    try:
        yield _noted.get()
    finally:
        _noted.reset(token)


def read_bytes(path: Path, megabytes: int) -> bytes:
    """The whole of a file that is no larger than `megabytes`."""
    try:
        # Opening a named pipe waits for a writer. A shell's pipes, such as /dev/stdin, have one.
        if path.is_fifo() and not path.is_relative_to("/dev"):
            raise CasebackError(f"{path} is a pipe, not a regular file. Save its content to a file.")
        with path.open("rb") as file:
            data = file.read(megabytes * MEGABYTE + 1)
    except OSError as error:
        raise CasebackError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > megabytes * MEGABYTE:
        raise CasebackError(f"{path} is over the limit of {megabytes} MB. Give a part of it.")
    return data


def read_text(path: Path, megabytes: int) -> str:
    """The whole of a text file. Lines end in a newline."""
    return re.sub(r"\r\n?", "\n", str(decoded(path, megabytes)))


def decoded(path: Path, megabytes: int) -> CharsetMatch:
    """A file's text and its encoding: UTF-8 or, with a warning, UTF-16 or Windows-1252."""
    matches = from_bytes(
        read_bytes(path, megabytes),
        cp_isolation=list(_ENCODINGS),
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    match = min(matches, key=lambda match: list(_ENCODINGS).index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _GIBBERISH):
        raise CasebackError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    without_nulls(str(match), path)
    if match.encoding != "utf_8":
        _warn_of_encoding(path, match)
    return match


def _warn_of_encoding(path: Path, match: CharsetMatch) -> None:
    why = f"{path.name} is not UTF-8, and was read as {_ENCODINGS[match.encoding]}."
    # Other code pages pass for Windows-1252, and only the file's author can tell.
    if match.encoding == "cp1252" and (word := re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", str(match))):
        why += f" If “{word[0]}” is not what you wrote, save it as UTF-8."
    if why not in (noted := _noted.get([])):
        noted.append(why)
        warnings.warn(why, FallbackWarning, stacklevel=2)


def without_nulls(text: str, path: Path) -> str:
    """`text`, unless it comes from a binary file, or from UTF-16 with no byte-order mark."""
    if "\0" in text:
        raise CasebackError(f"{path} is not UTF-8 text (it has null bytes). Save it as UTF-8.")
    return text
