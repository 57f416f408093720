"""The prompts and answers in one row of a file, with the spaces that were meant. No other row has a say."""

from pathlib import Path
from typing import NamedTuple

from caseback.errors import CasebackError
from caseback.inputs.cells import PADDING, Quoted, Row, visible
from caseback.network.spacing import is_supplied
from caseback.tasks.schema import MOST_ANSWERS, WrittenPair


class Cells(NamedTuple):
    """One row. Any of its parts may be empty."""

    source: str
    target: str
    source_answers: list[str]
    target_answers: list[str]

    @property
    def answers(self) -> list[str]:
        """Those of both sides."""
        return self.source_answers + self.target_answers

    @property
    def has_its_spaces(self) -> bool:
        """Whether the answers bring the spaces that they need, or hold a word both with one and without."""
        if not {answer[1:] for answer in self.answers if answer.startswith(" ")}.isdisjoint(self.answers):
            return True
        is_spaced = any(answer.startswith(" ") for answer in self.answers)
        return is_spaced and not any(is_supplied(self.source, answer) for answer in self.answers)

    def as_ids(self) -> "Cells":
        """With token ids as bare digits. pandas writes 673 as 673.0 if its column has a gap."""
        sides = self.source_answers, self.target_answers
        sources, targets = ([answer.strip().removesuffix(".0") for answer in side] for side in sides)
        return Cells(self.source, self.target, sources, targets)

    def as_pair(self, group: str, verbatim: bool) -> WrittenPair:
        """The pair of a row that has all of its parts."""
        sides = self.source_answers, self.target_answers
        source_answer, target_answer = (side[0] if len(side) == 1 else side for side in sides)
        return WrittenPair(
            source=self.source,
            target=self.target,
            source_answer=source_answer,
            target_answer=target_answer,
            group=group,
            verbatim=verbatim,
        )


def typed_cells(path: Path, row: Row) -> Cells:
    """The row's cells, without padding. What was inside quotation marks is kept whole."""
    cells, padded = _untrimmed(row), is_padded(row)
    if max(len(cells.source_answers), len(cells.target_answers)) > MOST_ANSWERS:
        raise CasebackError(
            f"{path}, {row.place}: a list is over the limit of {MOST_ANSWERS:,} answers. Shorten it."
        )
    # One space between a prompt and its answer is kept, on whichever side it was typed.
    is_spaced = any(answer.startswith(" ") for answer in cells.answers)
    source, target = (_trimmed(prompt, padded, padded or is_spaced) for prompt in cells[:2])
    sources, targets = ([_trimmed(answer, padded, True) for answer in side] for side in cells[2:])
    return Cells(source, target, sources, targets)


def is_padded(row: Row) -> bool:
    """Whether spaces were put around the row's cells. Those that begin both prompts alike are text."""
    cells = _untrimmed(row)
    source_indent, target_indent = (len(prompt) - len(prompt.lstrip(PADDING)) for prompt in cells[:2])
    answer_trails = any(answer.endswith(" ") for answer in cells.answers if not isinstance(answer, Quoted))
    return row.is_padded or any(
        (prompt != prompt.lstrip(PADDING) and source_indent != target_indent)
        or (prompt != prompt.strip(PADDING) and answer_trails)
        or prompt.endswith(("\t", "  "))
        for prompt in cells[:2]
        if not isinstance(prompt, Quoted)
    )


def shows_its_spaces(row: Row) -> bool:
    """Whether a space before an answer would be known from padding."""
    return not is_padded(row) or all(isinstance(answer, Quoted) for answer in _untrimmed(row).answers)


def _untrimmed(row: Row) -> Cells:
    source, target, *sides = (row.typed.get(column) for column in row.cells)
    sources, targets = (list(map(visible, side if isinstance(side, list) else [side])) for side in sides)
    return Cells(visible(source), visible(target), sources, targets)


def _trimmed(text: str, start: bool, end: bool) -> str:
    if isinstance(text, Quoted):
        return str(text)
    text = text.lstrip(PADDING) if start else text
    return text.rstrip(PADDING) if end else text
