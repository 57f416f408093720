"""What it costs to ask about a cycle. No prompt is built, so that a plan of any size is priced at once."""

import re

import pandas as pd

from caseback.clocks.examples import Examples
from caseback.clocks.schema import FewShot, cycles_of
from caseback.store.setup import Setup, Shape

_PIECE = re.compile(r"[A-Za-z]+|[^ ]")  # stands in for a token, where there is no tokenizer
_LINES_PRICED = 20  # Any more examples are taken to be of the same mean length.


def work(setup: Setup, lines: pd.DataFrame, shape: Shape) -> float:
    """In tokens through the whole stack: to ask `lines`, as from `cycles.lines`, after each draw of examples.

    Prompts share the work on whatever they begin with.
    """
    cycles, settings = cycles_of(setup), setup.settings_as(FewShot)
    priced = min(settings.examples, _LINES_PRICED)
    one_draw = shape.unembedding * float((answer_lengths(lines) + 1).sum())
    for (name, index), own in lines.groupby(["cycle", "format"]):
        sample = Examples.of(setup, cycles, name, index).text(draw=0, count=priced)
        one_draw += len(_PIECE.findall(sample)) * settings.examples / max(priced, 1)
        one_draw += _distinct_beginnings(own.text + own.answer)
    return settings.draws * one_draw


def answer_lengths(table: pd.DataFrame) -> pd.Series:
    """[row of table], in tokens, roughly."""
    return table.answer.str.count(_PIECE.pattern)


def _distinct_beginnings(texts: pd.Series) -> int:
    split = [_PIECE.findall(text) for text in texts]
    return len({tuple(pieces[: end + 1]) for pieces in split for end in range(len(pieces))})
