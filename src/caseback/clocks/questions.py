"""Putting a cycle's prompts to a model, and judging whole answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks.schema import Cycle
from caseback.errors import CasebackError, UnsupportedError
from caseback.model.model import Model
from caseback.network.tokens import Tokens, shared_length
from caseback.store.parts import Parts
from caseback.store.prompts import prompt_variables
from caseback.trials import Activation, Prompt, Read, Result, Site, Top, Trial

PROMPTS_IN_A_PART = 256
_WORDING = ["cycle", "format", "wording"]


@dataclass(frozen=True)
class Question:
    """A prompt, and the tokens with which each of the cycle's values would follow it."""

    prompt: Prompt
    answers: Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class AnswerCheck:
    """Does greedy decoding give the whole of `value` and then a boundary? With no value, nothing is right."""

    question: Question
    value: str

    def trials(self, reads: Sequence[Read] = ()) -> list[Trial]:
        """One for the value, which also takes `reads`; then one for each that extends it, as C# does C."""
        top = Top(1, slice(-1, None))
        if not self.value:
            return [Trial(self.question.prompt, [top, *reads])]
        answer = self.question.answers[self.value]
        longer = [
            ids for ids in self.question.answers.values() if ids != answer and ids[: len(answer)] == answer
        ]
        first = Trial(self.question.prompt, [top, *reads], (), answer)
        return [first, *(Trial(self.question.prompt, [top], (), ids) for ids in longer)]


@dataclass(frozen=True)
class Reply:
    """What the model made of one check."""

    correct: bool
    said: str  # the greedy text, up to its first departure from the value
    reads: Result


def tokenised(model: Model, table: pd.DataFrame, known: Mapping[str, Cycle] | None = None) -> list[Question]:
    """A question for each row of a table of items. Without the `known` cycles, it must hold every answer.

    A prompt runs up to the first token in which the values differ. So its last position predicts something
    of the answer (a space before a digit is the prompt's), and its tokens give none of the answer away.
    """
    endings = {
        key: _endings(
            model.tokens,
            prompts.text.iloc[0],
            known[key[0]].spelt(key[1]) if known else prompts.answer.unique(),
        )
        for key, prompts in table.groupby(_WORDING, sort=False)
    }
    made = []
    for key, text, answer in zip(table[_WORDING].values, table.text, table.answer, strict=True):
        answers, ids = endings[tuple(key)], _joined(model.tokens, text, answer)
        length = len(ids) - len(answers[answer])
        # Where a text's last characters merge with its answer, the wording's first text is no guide.
        if ids[length:] != answers[answer]:
            answers = _endings(model.tokens, text, list(answers))
            length = len(ids) - len(answers[answer])
        made.append(Question(Prompt(text, ids[:length]), answers))
    _refuse_too_long(model, made)
    return made


def _refuse_too_long(model: Model, asked: Sequence[Question]) -> None:
    needed = max((len(q.prompt.ids) + max(map(len, q.answers.values())) for q in asked), default=0)
    if model.network.context and needed > model.network.context:
        raise UnsupportedError(
            f"The few-shot prompts need {needed:,} tokens, and this model takes at most "
            f"{model.network.context:,}. Lower the setting `examples`."
        )


def replies(model: Model, checks: Sequence[AnswerCheck], reads: Sequence[Read] = ()) -> list[Reply]:
    """One for each check, with the `reads` of its prompt."""
    groups = [check.trials(reads) for check in checks]
    results = model.run(trial for group in groups for trial in group)
    made = []
    for group in groups:
        first, *longer = (_reply(model.tokens, trial, next(results)) for trial in group)
        # If a longer value is given whole, the model only began with this one.
        instead = [reply.said for reply in longer if reply.correct]
        made.append(Reply(first.correct and not instead, max([first.said, *instead], key=len), first.reads))
    return made


def read(
    model: Model, table: pd.DataFrame, parts: Parts, known: Mapping[str, Cycle] | None = None
) -> xr.Dataset:
    """The items, with `correct`, `said` and the last token's `state` [prompt, depth, width], in one pass."""
    asked = tokenised(model, table, known)
    reads = [Activation(Site("state", depth)) for depth in range(model.blocks + 1)]
    checks = [AnswerCheck(question, answer) for question, answer in zip(asked, table.answer, strict=True)]

    def answered(some: list[AnswerCheck]) -> xr.Dataset:
        got = replies(model, some, reads)
        return xr.Dataset(
            {
                "correct": ("prompt", [reply.correct for reply in got]),
                "said": ("prompt", [reply.said for reply in got]),
                "state": (("prompt", "depth", "width"), np.stack([np.concatenate(r.reads) for r in got])),
            }
        )

    return listed(table, asked).assign(parts.along("prompt", answered, checks, PROMPTS_IN_A_PART))


def states(
    model: Model, table: pd.DataFrame, parts: Parts, known: Mapping[str, Cycle] | None = None
) -> xr.Dataset:
    """As `read`, with the `state` alone, for a model whose answers do not matter."""
    asked = tokenised(model, table, known)
    prompts = [question.prompt for question in asked]
    held = parts.rows(lambda some: model.states(some).values, prompts, PROMPTS_IN_A_PART)
    return listed(table, asked).assign(state=(("prompt", "depth", "width"), held))


def listed(table: pd.DataFrame, asked: Sequence[Question]) -> xr.Dataset:
    """A table of items as a capture holds it, with the text and the ids of each prompt."""
    return xr.Dataset(
        {name: ("prompt", table[name].tolist()) for name in table.columns.drop("text")}
        | prompt_variables([question.prompt for question in asked])
    )


def _joined(tokens: Tokens, text: str, value: str) -> tuple[int, ...]:
    split = tokens.question(text, value)
    return split.prompt.ids + split.answer


def _endings(tokens: Tokens, text: str, values: Sequence[str]) -> dict[str, tuple[int, ...]]:
    whole = {value: _joined(tokens, text, value) for value in values}
    if len(set(whole.values())) < len(whole):
        raise CasebackError(f"This tokenizer cannot tell {list(values)} apart. Spell them in another way.")
    split = min(shared_length(ids[:-1], whole[values[0]]) for ids in whole.values())
    return {value: ids[split:] for value, ids in whole.items()}


def _reply(tokens: Tokens, trial: Trial, result: Result) -> Reply:
    answer, top, reads = trial.continuation, result[0], result[1:]
    greedy = top[:, 0].tolist()
    agreed = shared_length(answer, greedy)
    right = 0 < agreed == len(answer) and tokens.ends_word(tokens.text(answer), greedy[-1])
    return Reply(right, tokens.text(answer if right else greedy[: agreed + 1]), reads)
