"""Matched prompts: which position of one stands for which of the other."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from caseback.errors import CasebackError
from caseback.inputs.prompts import is_one_prompt, one_prompt, refuse_file_names
from caseback.methods.alignment import Span, divided
from caseback.methods.scores import score_trials, score_value
from caseback.model import arguments
from caseback.model.model import Model
from caseback.network.tokens import Question, Tokens, shared_length
from caseback.trials import Edit, Prompt, Result, Trial
from caseback.trials.score import Ids, Score
from caseback.trials.values import plain, settle

# The roles in a pair that differs in one span. Tokens that lie between two such spans are "between".
ROLES = ("before", "subject", "subject end", "after", "last")
_FIELDS = ("source", "target", "source_answer", "target_answer")


@dataclass(frozen=True)
class Pair:
    """Two prompts that differ in a span, the subject, or in several; and their answers.

    Each prompt is text, token ids or a conversation.
    The spans are inferred. Give `suffix`, the text after the subject, if both subjects may end in the same
    word. With `verbatim`, each answer follows its prompt as it is typed, and no space is supplied.
    An answer may be a list of answers, which is scored as the log of their summed probability.
    """

    source: Any
    target: Any
    source_answer: str | Sequence[str]
    target_answer: str | Sequence[str]
    suffix: str | None = None
    verbatim: bool = False

    def __post_init__(self) -> None:
        arguments.switch(self.verbatim, "verbatim")
        settle(self, source=one_prompt(self.source, "A source"), target=one_prompt(self.target, "A target"))
        for name in ("source_answer", "target_answer"):
            if pd.api.types.is_list_like(answers := getattr(self, name)):
                listed = arguments.words(answers)
                settle(self, **{name: tuple(sorted(listed) if isinstance(answers, Set) else listed)})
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
Pairs: TypeAlias = Pair | Iterable[Pair | Sequence[str] | Mapping[str, object]] | pd.DataFrame


@dataclass(frozen=True)
class Aligned:
    """A pair in tokens. `counterpart` and `roles` are keyed by the target's positions."""

    source: Prompt
    target: Prompt
    score: Score
    counterpart: dict[int, int]
    roles: dict[int, str]

    @property
    def answers(self) -> tuple[Ids, Ids]:
        """The source's answer and the target's, to show. Of a list, this is only the first."""
        return self.score.source[0], self.score.target[0]

    @property
    def complete(self) -> bool:
        """Whether every position of both prompts has a counterpart, at the same index."""
        return len(self.source.ids) == len(self.target.ids) == len(self.counterpart)

    def contrast(self, prompt: Prompt, edits: Sequence[Edit] = ()) -> list[Trial]:
        """The trials that `difference` turns into the pair's score on `prompt`, under `edits`."""
        return score_trials(self.score, prompt, edits)

    def difference(self, results: Sequence[Result]) -> float:
        """log p(source answer) − log p(target answer), in nats, from the results of `contrast`."""
        return score_value(self.score, results)


def aligned(model: Model, pairs: Pairs) -> tuple[list[Pair], list[Aligned]]:
    """The pairs as a list, and each of them in the model's tokens."""
    given = [_labelled(model, _as_pair(row)) for row in _rows(pairs)]
    if not given:
        raise CasebackError("There is nothing to measure: give at least one pair.")
    for pair in given:
        refuse_file_names([pair.source, pair.target])
    return given, [align(model, pair) for pair in given]


def align(model: Model, pair: Pair) -> Aligned:
    """The pair in the model's tokens."""
    return align_tokens(model.tokens, pair)


def align_tokens(tokens: Tokens, pair: Pair) -> Aligned:
    """Put a pair's prompts in step, span by span.

    Spans of equal length are matched token by token. Those of unequal length meet at their last token, and
    their other tokens have no counterpart.
    """
    source, target, score = _tokenised(tokens, pair)
    given, taken = source.ids, target.ids
    if given == taken:
        raise CasebackError(
            f"The pair's prompts are the same ({_text(pair.source)!r}), so a patch changes nothing."
        )
    if set(score.source) & set(score.target):
        raise CasebackError(
            f"The pair {str(pair)!r} has one answer twice, so there is no difference to move."
        )
    shortest = min(len(given), len(taken))
    before = min(shared_length(given, taken), shortest - 1)
    after = min(shared_length(given[::-1], taken[::-1]), shortest - before - 1)
    if pair.suffix and "subject" in target.spans:
        after = min(after, len(taken) - target.spans["subject"].stop)
    middle = Span(range(before, len(given) - after), range(before, len(taken) - after), "subject")
    spans = [
        Span(range(before), range(before), "before"),
        *divided(tokens, given, taken, middle, ends_meet=bool(pair.suffix) or not after),
        Span(range(middle.source.stop, len(given)), range(middle.target.stop, len(taken)), "after"),
    ]
    counterpart, roles = {}, {}
    for span in spans:
        for position, partner in span.in_step():
            counterpart[position] = partner
            roles[position] = "subject" if pair.suffix and span.role == "between" else span.role
    roles[max(position for position in roles if position in middle.target)] = "subject end"
    roles[len(taken) - 1] = "last"
    return Aligned(source, target, score, counterpart, roles)


def _tokenised(tokens: Tokens, pair: Pair) -> tuple[Prompt, Prompt, Score]:
    """The source and the target, tokenised so that every answer can follow either prompt."""

    def ask(prompt: str | Prompt, answers: str | Sequence[str], apart: bool) -> list[Question]:
        subject = len(_text(prompt)) - len(pair.suffix or "")
        spans = {"subject": (0, subject)} if pair.suffix and subject else None
        return [
            tokens.question(prompt, answer, verbatim=pair.verbatim, apart=apart, spans=spans)
            for answer in (answers if isinstance(answers, tuple) else [cast(str, answers)])
        ]

    def absorbed(prompt: str | Prompt, questions: list[Question]) -> set[Ids]:
        """The prompt's last tokens, if they merged with an answer, as "(" does with ")"."""
        whole = tokens.prompt(prompt).ids
        return {whole[len(question.prompt.ids) :] for question in questions}

    def both(apart: bool) -> tuple[list[Question], list[Question]]:
        return ask(pair.source, pair.source_answer, apart), ask(pair.target, pair.target_answer, apart)

    sources, targets = both(apart=pair.verbatim)
    if not pair.verbatim and len(absorbed(pair.source, sources) | absorbed(pair.target, targets)) > 1:
        sources, targets = both(apart=True)
    (source, source_answers), (target, target_answers) = (
        _after_one_prompt(sources),
        _after_one_prompt(targets),
    )
    return source, target, Score(source_answers, target_answers)


def _after_one_prompt(questions: list[Question]) -> tuple[Prompt, tuple[Ids, ...]]:
    """The prompt that they share, and answers that exclude each other: "New" already counts "New York"."""
    prompt = min((question.prompt for question in questions), key=lambda prompt: len(prompt.ids))
    answers = dict.fromkeys(
        question.prompt.ids[len(prompt.ids) :] + question.answer for question in questions
    )
    return prompt, tuple(ids for ids in answers if not any(ids[:end] in answers for end in range(len(ids))))


def _labelled(model: Model, pair: Pair) -> Pair:
    """Ids and conversations as Prompts, so that results show their text."""
    if isinstance(pair.source, str | Prompt) and isinstance(pair.target, str | Prompt):
        return pair
    return replace(pair, source=model.prompt(pair.source), target=model.prompt(pair.target))


def _text(prompt: object) -> str:
    return prompt.text if isinstance(prompt, Prompt) else str(prompt)


def _rows(pairs: Any) -> list[object]:
    """One item for each pair, whatever holds them."""
    if isinstance(pairs, Mapping | pd.Series) and any(name in pairs for name in _FIELDS):
        if is_one_prompt(pairs.get("source")) or not pd.api.types.is_list_like(pairs.get("source")):
            return [pairs]
        if len({len(column) for column in dict(pairs).values() if pd.api.types.is_list_like(column)}) > 1:
            raise CasebackError("The pairs' columns differ in length. Give each one value for each pair.")
        pairs = pd.DataFrame(
            {name: plain(c) if getattr(c, "ndim", 0) > 1 else c for name, c in pairs.items()}
        )
    if isinstance(pairs, pd.DataFrame):
        unnamed = isinstance(pairs.columns, pd.RangeIndex)
        return pairs.to_numpy().tolist() if unnamed else pairs.to_dict("records")
    if isinstance(pairs, str | os.PathLike | Mapping) or not isinstance(pairs, Iterable):
        return [pairs]
    if hasattr(pairs, "_asdict"):
        return [pairs]
    rows = list(pairs)
    is_one_pair = rows and all(map(is_one_prompt, rows[:2]))
    return [pairs if isinstance(pairs, set | frozenset) else rows] if is_one_pair else rows


def _as_pair(row: object) -> Pair:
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
    raise CasebackError(
        f"{row!r} is not a pair. Give caseback.Pair({', '.join(_FIELDS)}), or those four. "
        "caseback.read_pairs reads a file of them."
    )
