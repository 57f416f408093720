"""Matched prompts: which position of one stands for which of the other."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from caseback.errors import CasebackError
from caseback.methods.alignment import shared_words
from caseback.model.model import Model
from caseback.model.reading import scoring
from caseback.network.tokens import Ids, Question, Tokens, shared_length
from caseback.trials import Edit, Logits, Prompt, Result, Trial

# The roles in a pair that differs in one span. Tokens that lie between two such spans are "between".
ROLES = ("before", "subject", "subject end", "after", "last")
_FIELDS = ("source", "target", "source_answer", "target_answer")


@dataclass(frozen=True)
class Pair:
    """Two prompts that differ in a span, the subject, or in several; and their answers.

    The spans are inferred. Give `suffix`, the text after the subject, if both subjects may end in the same
    word. With `verbatim`, each answer follows its prompt as it is typed, and no space is supplied.
    """

    source: str | Prompt
    target: str | Prompt
    source_answer: str
    target_answer: str
    suffix: str | None = None
    verbatim: bool = False

    def __post_init__(self) -> None:
        if self.verbatim not in (True, False):
            raise CasebackError(f"`verbatim` must be True or False, not {self.verbatim!r}.")
        texts = _text(self.source), _text(self.target)
        if self.suffix and not (isinstance(self.suffix, str) and all(t.endswith(self.suffix) for t in texts)):
            raise CasebackError(
                f"The suffix {self.suffix!r} does not end both prompts of {str(self)!r}. Give the text that "
                "follows the subject, or leave it out."
            )

    def __str__(self) -> str:
        return f"{_text(self.source)} → {_text(self.target)}"

    def reversed(self) -> "Pair":
        """The same pair, with the source as the target."""
        swapped = replace(self, source=self.target, target=self.source)
        return replace(swapped, source_answer=self.target_answer, target_answer=self.source_answer)


# Pairs, or rows that hold their fields in order or by name, or a table of such rows.
Pairs: TypeAlias = Pair | Iterable[Pair | Sequence[str] | Mapping[str, Any]] | pd.DataFrame


@dataclass(frozen=True)
class Aligned:
    """A pair in tokens. `counterpart` and `roles` are keyed by the target's positions."""

    source: Prompt
    target: Prompt
    answers: tuple[Ids, Ids]  # the source's, then the target's
    counterpart: dict[int, int]
    roles: dict[int, str]

    def contrast(self, prompt: Prompt, edits: Sequence[Edit] = ()) -> list[Trial]:
        """The trials that `difference` turns into log p(source answer) − log p(target answer)."""
        first, second = self.answers
        if first[:-1] == second[:-1]:
            # Shared tokens and the normaliser cancel, which leaves two rows of the unembedding.
            last = len(prompt.ids) + len(first) - 2
            return [Trial(prompt, [_two_logits(first[-1], second[-1], last)], edits, first[:-1])]
        return [scoring(Question(prompt, answer), edits) for answer in self.answers]


@lru_cache(maxsize=64)
def _two_logits(first: int, second: int, position: int) -> Logits:
    """One read serves every trial of a pair's sweep."""
    return Logits((first, second), position)


def difference(results: Sequence[Result]) -> float:
    """log p(source answer) − log p(target answer), in nats, from the results of `Aligned.contrast`."""
    reads = [read for (read,) in results]
    if len(reads) == 1:
        source_logit, target_logit = np.ravel(reads)
        return float(source_logit - target_logit)
    source_logprobs, target_logprobs = reads
    return float(source_logprobs.sum() - target_logprobs.sum())


def aligned(model: Model, pairs: Pairs) -> tuple[list[Pair], list[Aligned]]:
    """The pairs as a list, and each of them in the model's tokens."""
    given = [_as_pair(row) for row in _rows(pairs)]
    if not given:
        raise CasebackError("There is nothing to measure: give at least one pair.")
    return given, [align(model, pair) for pair in given]


def align(model: Model, pair: Pair) -> Aligned:
    """Put a pair's prompts in step, span by span.

    Spans of equal length are matched token by token. Those of unequal length meet at their last token, and
    their other tokens have no counterpart.
    """
    source, target = _questions(model.tokens, pair)
    given, taken = source.prompt.ids, target.prompt.ids
    if given == taken:
        raise CasebackError(
            f"The pair's prompts are the same ({_text(pair.source)!r}), so a patch changes nothing."
        )
    if source.answer == target.answer:
        raise CasebackError(
            f"The pair {str(pair)!r} has one answer twice, so there is no difference to move."
        )
    shortest = min(len(given), len(taken))
    before = min(shared_length(given, taken), shortest - 1)
    after = min(shared_length(given[::-1], taken[::-1]), shortest - before - 1)
    if pair.suffix and "subject" in target.prompt.spans:
        after = min(after, len(taken) - target.prompt.spans["subject"].stop)
    middle = _Span(range(before, len(given) - after), range(before, len(taken) - after), "subject")
    spans = [
        _Span(range(before), range(before), "before"),
        *_divided(model.tokens, given, taken, middle, ends_meet=bool(pair.suffix) or not after),
        _Span(range(middle.source.stop, len(given)), range(middle.target.stop, len(taken)), "after"),
    ]
    counterpart, roles = {}, {}
    for span in spans:
        for position, partner in span.in_step():
            counterpart[position] = partner
            roles[position] = "subject" if pair.suffix and span.role == "between" else span.role
    roles[max(position for position in roles if position in middle.target)] = "subject end"
    roles[len(taken) - 1] = "last"
    return Aligned(source.prompt, target.prompt, (source.answer, target.answer), counterpart, roles)


class _Span(NamedTuple):
    """Positions in the source, and those in the target that stand for them."""

    source: range
    target: range
    role: str

    def in_step(self) -> Iterator[tuple[int, int]]:
        """Each position of the target that has a counterpart, with that counterpart."""
        if len(self.source) == len(self.target):
            yield from zip(self.target, self.source, strict=True)
        elif self.source and self.target:
            yield self.target[-1], self.source[-1]


def _divided(tokens: Tokens, given: Ids, taken: Ids, whole: _Span, ends_meet: bool) -> Iterator[_Span]:
    """Cut the stretch from the first difference to the last at the whole words that both prompts share."""
    source_words, target_words = _words(tokens, given, whole.source), _words(tokens, taken, whole.target)
    if ends_meet:  # Kept out of the search, the last words stay in the last span.
        source_words, target_words = source_words[:-1], target_words[:-1]
    source_at, target_at = whole.source.start, whole.target.start
    for source_index, target_index in shared_words(
        [given[word.start : word.stop] for word in source_words],
        [taken[word.start : word.stop] for word in target_words],
    ):
        source, target = source_words[source_index], target_words[target_index]
        yield _Span(range(source_at, source.start), range(target_at, target.start), "subject")
        yield _Span(source, target, "between")
        source_at, target_at = source.stop, target.stop
    yield _Span(range(source_at, whole.source.stop), range(target_at, whole.target.stop), "subject")


def _words(tokens: Tokens, ids: Ids, positions: range) -> list[range]:
    """The positions of each word. Two names that share a syllable's token share no word."""
    breaks = [at for at in positions[1:] if tokens.ends_word(tokens.label(ids[at - 1]), ids[at])]
    return [range(start, stop) for start, stop in pairwise([positions.start, *breaks, positions.stop])]


def _questions(tokens: Tokens, pair: Pair) -> tuple[Question, Question]:
    """The source and the target, tokenised so that either answer can follow either prompt."""

    def ask(prompt: str | Prompt, answer: str, apart: bool = False) -> Question:
        subject = len(_text(prompt)) - len(pair.suffix or "")
        spans = {"subject": (0, subject)} if pair.suffix and subject else None
        return tokens.question(prompt, answer, verbatim=pair.verbatim, apart=apart, spans=spans)

    def absorbed(prompt: str | Prompt, question: Question) -> Ids:
        """The prompt's last tokens, if they merged with its answer, as "(" does with ")"."""
        return tokens.prompt(prompt).ids[len(question.prompt.ids) :]

    if not pair.verbatim:
        source, target = ask(pair.source, pair.source_answer), ask(pair.target, pair.target_answer)
        if absorbed(pair.source, source) == absorbed(pair.target, target):
            return source, target
    return ask(pair.source, pair.source_answer, True), ask(pair.target, pair.target_answer, True)


def _text(prompt: str | Prompt) -> str:
    return prompt.text if isinstance(prompt, Prompt) else str(prompt)


def _rows(pairs: Any) -> list[Any]:
    """One item for each pair, whatever holds them."""
    if isinstance(pairs, Mapping | pd.Series) and any(name in pairs for name in _FIELDS):
        if not pd.api.types.is_list_like(pairs.get("source")):
            return [pairs]
        if len({len(column) for column in dict(pairs).values() if pd.api.types.is_list_like(column)}) > 1:
            raise CasebackError("The pairs' columns differ in length. Give each one value for each pair.")
        pairs = pd.DataFrame(dict(pairs))
    if isinstance(pairs, pd.DataFrame):
        unnamed = isinstance(pairs.columns, pd.RangeIndex)
        return pairs.to_numpy().tolist() if unnamed else pairs.to_dict("records")
    if isinstance(pairs, str | os.PathLike | Mapping) or not isinstance(pairs, Iterable):
        return [pairs]
    if hasattr(pairs, "_asdict"):
        return [pairs]
    rows = list(pairs)
    is_one_pair = rows and all(isinstance(row, str | Prompt) for row in rows)
    return [pairs if isinstance(pairs, set | frozenset) else rows] if is_one_pair else rows


def _as_pair(row: Any) -> Pair:
    if isinstance(row, Pair):
        return row
    if hasattr(row, "_asdict"):  # A named tuple, as from DataFrame.itertuples.
        row = row._asdict()
    if isinstance(row, Mapping | pd.Series):
        if not all(name in row for name in _FIELDS):
            raise CasebackError(
                f"A pair needs {', '.join(_FIELDS)}, and this one has {', '.join(map(str, row.keys()))}. "
                "Rename its columns."
            )
        optional = {name: row[name] for name in ("suffix", "verbatim") if not pd.isna(row.get(name))}
        return Pair(**{name: row[name] for name in _FIELDS}, **optional)
    if isinstance(row, tuple | list | np.ndarray) and len(row) == len(_FIELDS):
        return Pair(*row)
    raise CasebackError(f"{row!r} is not a pair. Give caseback.Pair({', '.join(_FIELDS)}), or those four.")
