"""Ordinary text, read a piece at a time so that its size costs no memory."""

import hashlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from caseback.errors import CasebackError
from caseback.trials import Prompt

DEFAULT_TEXT = Path(__file__).with_name("ordinary.txt")
MOST_BYTES = 1 << 30
_CHUNK = 1 << 16


def pieces(path: Path) -> Iterator[str]:
    """The text, cut before white space so that the pieces tokenise as the whole would.

    What an editor does not show makes no difference: a byte-order mark, the kind of line ending, spaces that
    end a line, blank lines that end the file, no-break spaces, or accents stored apart from their letters.
    """
    try:
        if path.stat().st_size > MOST_BYTES:
            raise CasebackError(f"{path} is over the limit of {MOST_BYTES >> 30} GB. Give a part of it.")
        if not path.is_file():
            # A run reads its text several times, and a pipe would be empty after the first.
            raise CasebackError(f"{path} is not a regular file. Save the text to a file, and give its path.")
        with path.open(encoding="utf-8-sig") as file:
            rest = ""
            for chunk in iter(partial(file.read, _CHUNK), ""):
                if "\0" in chunk:
                    raise CasebackError(f"{path} is not UTF-8 text (it has null bytes). Save it as UTF-8.")
                text = rest + chunk.replace("\N{NO-BREAK SPACE}", " ")
                last_word = max(text.rfind(" "), text.rfind("\n")) + 1
                end = len(text[:last_word].rstrip()) or len(text.rstrip()) or len(text)
                yield _tidied(text[:end])
                rest = text[end:]
            yield _tidied(rest.rstrip()) + "\n"
    except UnicodeDecodeError as error:
        raise CasebackError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except OSError as error:
        raise CasebackError(f"Cannot read {path}: {error.strerror}. Give the path of a text file.") from error


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFC", "\n".join(line.rstrip(" \t") for line in text.split("\n")))


def text_digest(path: Path) -> str:
    """The SHA-256 of the text as `pieces` gives it."""
    digest, blank = hashlib.sha256(), True
    for piece in pieces(path):
        digest.update(piece.encode())
        blank = blank and not piece.strip()
    if blank:
        raise CasebackError(f"{path} holds no text. Give a file of ordinary prose.")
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
        raise CasebackError(f"{path} has {found} tokens, and one window needs {needed}. Give more text.")
    for count, ids in enumerate(chain([first], runs), 1):
        if len(ids) == length:
            yield Prompt(f"window {count} of {path.name}", ids)
