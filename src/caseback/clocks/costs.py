"""What it costs to ask about a cycle. No prompt is built, so that a plan of any size is priced at once."""

import re

import pandas as pd

from caseback.clocks import screening
from caseback.clocks.examples import Examples
from caseback.clocks.schema import FewShot, cycles_of
from caseback.store.setup import Setup, Shape

_PIECE = re.compile(r"[A-Za-z]+|[^ ]")  # stands in for a token, where there is no tokenizer


def work(setup: Setup, lines: pd.DataFrame, shape: Shape) -> float:
    """In tokens through the whole stack: to ask `lines`, as from `cycles.lines`, after each draw of examples.

    Prompts share the work on whatever they begin with.
    """
    cycles = cycles_of(setup)
    one_draw = shape.unembedding * float((answer_lengths(lines) + 1).sum())
    for (name, index), asked in lines.groupby(["cycle", "format"]):
        examples = Examples.of(setup, cycles, name, index).length(lambda text: len(_PIECE.findall(text)))
        for _, texts in (asked.text + asked.answer).groupby(asked.synonym):
            one_draw += examples + _distinct_beginnings(texts)
    return setup.settings_as(FewShot).draws * one_draw


def bare_work(lines: pd.DataFrame) -> float:
    """As `work`, to read the states of `lines` with no examples and no answers."""
    return sum(_distinct_beginnings(texts) for _, texts in lines.text.groupby([lines.cycle, lines["format"]]))


def screened_work(setup: Setup, lines: pd.DataFrame, shape: Shape) -> float:
    """As `work`, for `screening.screened`, on a model whose scouts answer a quarter of the other kinds."""
    settings, at_first = setup.settings_as(screening.Screening), screening.opening(lines)
    total = work(setup, lines[at_first], shape)
    for _, rest in lines[~at_first].groupby("cycle"):
        ranked = screening.in_turn(rest)
        total += work(setup, screening.within(rest, ranked[: settings.scouts]), shape)
        total += work(setup, screening.within(rest, ranked[settings.scouts : settings.further]), shape) / 4
    return total


def answer_lengths(table: pd.DataFrame) -> pd.Series:
    """[row of table], in tokens, roughly."""
    return table.answer.str.count(_PIECE.pattern)


def _distinct_beginnings(texts: pd.Series) -> int:
    split = [_PIECE.findall(text) for text in texts]
    return len({tuple(pieces[: end + 1]) for pieces in split for end in range(len(pieces))})
