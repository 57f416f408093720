"""A corpus, read one window at a time so that its size costs no memory."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pandas as pd

from caseback.errors import CasebackError
from caseback.inputs.prompts import is_file, is_one_prompt, looks_like_a_file, one_prompt
from caseback.inputs.text import cut, pieces
from caseback.model import arguments
from caseback.model.model import Model
from caseback.trials import Prompt
from caseback.trials.score import Ids

Corpus = str | os.PathLike | Iterable[object]


def windows(model: Model, text: Corpus, window: int, tokens: int | None) -> Iterator[Prompt]:
    """Runs of at most `window` tokens, none across two documents, until about `tokens` have been given.

    `text` is a document or several. A string, a `Path` or a list of token ids is cut into windows, and a
    conversation or a `Prompt` is one window. A window's first token is not counted.
    """
    window = arguments.whole(window, "window", max(len(model.tokens.start) + 1, 2))
    window = min(window, model.network.context or window)
    most, given = math.inf if tokens is None else arguments.whole(tokens, "tokens", 1), 0
    for prompt in _windows(model, text, window):
        yield prompt
        given += len(prompt.ids) - 1
        if given >= most:
            return
    if not given:
        raise CasebackError("There is nothing to measure: give text of at least two tokens.")


def _windows(model: Model, text: Corpus, length: int) -> Iterator[Prompt]:
    documents: Iterable[object]
    if isinstance(text, os.PathLike) or is_one_prompt(text):
        documents = [text]
    elif isinstance(text, pd.DataFrame | Mapping | bytes) or not isinstance(text, Iterable):
        documents = arguments.prompts(text)
    else:
        documents = text
    for document in documents:
        runs = _runs(model, document, length)
        yield from (Prompt("a window of the corpus", ids) for ids in runs if len(ids) > 1)


def _runs(model: Model, document: object, length: int) -> Iterable[Ids]:
    tokens = model.tokens
    if isinstance(document, str | os.PathLike):
        _refuse_a_file_name(document)
        parts = [document] if isinstance(document, str) else pieces(Path(document))
        return cut(parts, tokens.encode, length, tokens.start)
    given = one_prompt(document, "A document of the corpus")
    ids = model.prompt(given).ids
    if isinstance(given, tuple):
        return (ids[first : first + length] for first in range(0, len(ids), length))
    return [ids]


def _refuse_a_file_name(document: str | os.PathLike) -> None:
    """A string is the text itself, and nobody wants the statistics of a file's name."""
    if looks_like_a_file(document) or is_file(document):
        raise CasebackError(f"{document!r} names a file. To read the file, give pathlib.Path({document!r}).")
