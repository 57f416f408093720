"""Putting a cycle's prompts to a model, and judging whole answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from caseback.errors import CasebackError, UnsupportedError
from caseback.model.model import Model
from caseback.network.tokens import Tokens, shared_length
from caseback.store.prompts import prompt_variables
from caseback.trials import Activation, Edit, Prompt, Read, Result, Site, Top, Trial

_WORDING = ["cycle", "format", "wording"]


@dataclass(frozen=True)
class Quiz:
    """A prompt, and the tokens with which each of the cycle's values would follow it."""

    prompt: Prompt
    answers: Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Check:
    """Does greedy decoding, under `edits`, give the whole of `value` and then a boundary?"""

    quiz: Quiz
    value: str
    edits: Sequence[Edit] = ()

    def trials(self, reads: Sequence[Read] = ()) -> list[Trial]:
        """One for the value, which also takes `reads`; then one for each that extends it, as C# does C."""
        own, top = self.quiz.answers[self.value], Top(1, slice(-1, None))
        longer = [ids for ids in self.quiz.answers.values() if ids != own and ids[: len(own)] == own]
        first = Trial(self.quiz.prompt, [top, *reads], self.edits, own)
        return [first, *(Trial(self.quiz.prompt, [top], self.edits, ids) for ids in longer)]


@dataclass(frozen=True)
class Reply:
    correct: bool
    said: str  # the greedy text, up to its first departure from the value
    reads: Result


def quizzes(model: Model, table: pd.DataFrame) -> list[Quiz]:
    """One for each row of a table of items, which holds whole templates.

    A prompt runs up to the first token in which the values differ. So its last position predicts something
    of the answer (a space before a digit is the prompt's), and its tokens give none of the answer away.
    """
    endings = {
        key: _endings(model.tokens, own.text.iloc[0], own.answer.unique())
        for key, own in table.groupby(_WORDING, sort=False)
    }
    made = []
    for key, text, answer in zip(table[_WORDING].values, table.text, table.answer, strict=True):
        answers, ids = endings[tuple(key)], _joined(model.tokens, text, answer)
        length = len(ids) - len(answers[answer])
        # Where a text's last characters merge with its answer, the wording's first text is no guide.
        if ids[length:] != answers[answer]:
            answers = _endings(model.tokens, text, list(answers))
            length = len(ids) - len(answers[answer])
        made.append(Quiz(Prompt(text, ids[:length]), answers))
    needed = max((len(q.prompt.ids) + max(map(len, q.answers.values())) for q in made), default=0)
    if model.network.context and needed > model.network.context:
        raise UnsupportedError(
            f"The few-shot prompts need {needed:,} tokens, and this model takes at most "
            f"{model.network.context:,}. Lower the setting `examples`."
        )
    return made


def replies(model: Model, checks: Sequence[Check], reads: Sequence[Read] = ()) -> list[Reply]:
    groups = [check.trials(reads) for check in checks]
    results, made = model.run(trial for group in groups for trial in group), []
    for group in groups:
        own = [next(results) for _ in group]
        (right, said), *longer = (
            _heard(model.tokens, trial.continuation, result[0][:, 0].tolist())
            for trial, result in zip(group, own, strict=True)
        )
        instead = [text for whole, text in longer if whole]
        made.append(Reply(right and not instead, max([said, *instead], key=len), own[0][1:]))
    return made


def read(model: Model, table: pd.DataFrame) -> xr.Dataset:
    """The items, with `correct`, `said` and the last token's `state` [prompt, depth, width], in one pass."""
    asked = quizzes(model, table)
    reads = [Activation(Site("state", depth)) for depth in range(model.blocks + 1)]
    got = replies(model, [Check(*pair) for pair in zip(asked, table.answer, strict=True)], reads)
    return xr.Dataset(
        {name: ("prompt", table[name].tolist()) for name in table.columns.drop("text")}
        | prompt_variables([quiz.prompt for quiz in asked])
        | {
            "correct": ("prompt", [reply.correct for reply in got]),
            "said": ("prompt", [reply.said for reply in got]),
            "state": (("prompt", "depth", "width"), np.stack([np.concatenate(r.reads) for r in got])),
        }
    )


def _joined(tokens: Tokens, text: str, value: str) -> tuple[int, ...]:
    question = tokens.question(text, value)
    return question.prompt.ids + question.answer


def _endings(tokens: Tokens, text: str, values: Sequence[str]) -> dict[str, tuple[int, ...]]:
    whole = {value: _joined(tokens, text, value) for value in values}
    if len(set(whole.values())) < len(whole):
        raise CasebackError(f"This tokenizer cannot tell {list(values)} apart. Spell them in another way.")
    split = min(shared_length(ids[:-1], whole[values[0]]) for ids in whole.values())
    return {value: ids[split:] for value, ids in whole.items()}


def _heard(tokens: Tokens, answer: tuple[int, ...], greedy: list[int]) -> tuple[bool, str]:
    agreed = shared_length(answer, greedy)
    right = agreed == len(answer) and tokens.ends_word(tokens.text(answer), greedy[-1])
    return right, tokens.text(answer if right else greedy[: agreed + 1])
