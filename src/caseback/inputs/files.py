"""A user's file as bytes or text, and what a study's reader makes of it."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from caseback.claims.plan import LeftOut
from caseback.errors import CasebackError, FallbackWarning

MEGABYTE = 1 << 20
_OTHER_ENCODINGS = {"utf_16": "UTF-16", "cp1252": "Windows-1252 (cp1252)"}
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
    """The whole of a text file: UTF-8 or, with a warning, UTF-16 or Windows-1252. Lines end in a newline."""
    data = read_bytes(path, megabytes)
    with suppress(UnicodeDecodeError):  # Valid UTF-8 is never left to a guess, however odd its text.
        return _plain(data.decode("utf-8-sig"), path)
    best = from_bytes(data, cp_isolation=list(_OTHER_ENCODINGS)).best()
    if best is None:
        raise CasebackError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    text = _plain(str(best), path)
    why = f"{path.name} is not UTF-8, and was read as {_OTHER_ENCODINGS[best.encoding]}."
    if best.encoding == "cp1252":  # Other code pages pass for it, and only their author can tell.
        word = re.findall(r"\w{0,20}[^\0-\x7f]\w{0,20}", text)[0]
        why += f" If “{word}” is not what you wrote, save it as UTF-8."
    if why not in (noted := _noted.get([])):
        noted.append(why)
        warnings.warn(why, FallbackWarning, stacklevel=2)
    return text


def without_nulls(text: str, path: Path) -> str:
    """`text`, unless it comes from a binary file, or from UTF-16 with no byte-order mark."""
    if "\0" in text:
        raise CasebackError(f"{path} is not UTF-8 text (it has null bytes). Save it as UTF-8.")
    return text


def _plain(text: str, path: Path) -> str:
    return re.sub(r"\r\n?", "\n", without_nulls(text, path))
