"""Ordinary text, read a piece at a time."""

import hashlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

from caseback.errors import CasebackError
from caseback.inputs.files import MEGABYTE, decoded, without_nulls
from caseback.inputs.scratch import private_folder
from caseback.trials import Prompt

DEFAULT_TEXT = Path(__file__).with_name("ordinary.txt")
MOST_BYTES = 1 << 30
_MOST_OTHER_MEGABYTES = 100  # Telling an encoding takes the whole file, so a larger one must be UTF-8.
_CHUNK = 1 << 16


def pieces(path: Path) -> Iterator[str]:
    """The text, cut before white space so that the pieces tokenise as the whole would.

    What an editor does not show makes no difference: a byte-order mark, the kind of line ending, spaces that
    end a line, blank lines that end the file, no-break spaces, or accents stored apart from their letters.
    """
    with _opened(path) as file:
        rest = ""
        for chunk in iter(partial(file.read, _CHUNK), ""):
            text = rest + without_nulls(chunk, path).replace("\N{NO-BREAK SPACE}", " ")
            last_word = max(text.rfind(" "), text.rfind("\n")) + 1
            end = len(text[:last_word].rstrip()) or len(text.rstrip()) or len(text)
            yield _tidied(text[:end])
            rest = text[end:]
        yield _tidied(rest.rstrip()) + "\n"


@contextmanager
def private_copy(path: Path) -> Iterator[Path]:
    """The text as it is now, in UTF-8 and under the same name, so that what is hashed is what is read."""
    with private_folder() as folder:
        copy, blank = folder / path.name, True
        try:
            with _opened(path) as source, copy.open("w", encoding="utf-8-sig") as target:
                for chunk in iter(partial(source.read, _CHUNK), ""):
                    target.write(without_nulls(chunk, path))
                    blank = blank and chunk.isspace()
        except OSError as error:
            raise CasebackError(
                f"Cannot copy {path} to {folder}: {error.strerror}. Make room there, or set TMPDIR."
            ) from error
        if blank:
            raise _no_text(path)
        yield copy


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        if (size := path.stat().st_size) > MOST_BYTES:
            raise CasebackError(f"{path} is over the limit of {MOST_BYTES >> 30} GB. Give a part of it.")
        if not path.is_file():
            raise CasebackError(f"{path} is not a regular file. Save the text to a file, and give its path.")
        is_large = size > _MOST_OTHER_MEGABYTES * MEGABYTE
        encoding = "utf_8" if is_large else decoded(path, _MOST_OTHER_MEGABYTES).encoding
        file = path.open(encoding="utf-8-sig" if encoding == "utf_8" else encoding)
    except OSError as error:
        raise CasebackError(f"Cannot read {path}: {error.strerror}. Give the path of a text file.") from error
    try:
        with file:
            yield file
    except UnicodeDecodeError as error:
        raise CasebackError(f"{path} is not UTF-8, and is too large to convert. Save it as UTF-8.") from error


def _no_text(path: Path) -> CasebackError:
    return CasebackError(f"{path} holds no text. Give a file of ordinary prose.")


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFC", "\n".join(line.rstrip(" \t") for line in text.split("\n")))


def text_digest(path: Path) -> str:
    """The SHA-256 of the text as `pieces` gives it."""
    digest, blank = hashlib.sha256(), True
    for piece in pieces(path):
        digest.update(piece.encode())
        blank = blank and not piece.strip()
    if blank:
        raise _no_text(path)
    return digest.hexdigest()


def cut(
    parts: Iterable[str], encode: Callable[[str], Sequence[int]], length: int, start: tuple[int, ...] = ()
) -> Iterator[tuple[int, ...]]:
    """Consecutive runs of `length` tokens, each beginning with `start`. The last may be shorter."""
    size = length - len(start)
    waiting: list[int] = []
    for part in parts:
        waiting += encode(part)
        whole = len(waiting) - len(waiting) % size
        for first in range(0, whole, size):
            yield (*start, *waiting[first : first + size])
        del waiting[:whole]
    if waiting:
        yield (*start, *waiting)


def windows(
    path: Path, encode: Callable[[str], Sequence[int]], length: int, start: tuple[int, ...] = ()
) -> Iterator[Prompt]:
    """Consecutive prompts of `length` tokens, each beginning with `start`. A short remainder is dropped."""
    runs = cut(pieces(path), encode, length, start)
    first = next(runs, start)
    if len(first) < length:
        found, needed = len(first) - len(start), length - len(start)
        raise CasebackError(f"{path.name} has {found} tokens, and one window needs {needed}. Give more text.")
    for count, ids in enumerate(chain([first], runs), 1):
        if len(ids) == length:
            yield Prompt(f"window {count} of {path.name}", ids)
