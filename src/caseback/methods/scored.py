"""What an ablation is measured on: prompts by their loss, or pairs by their score."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from caseback.errors import CasebackError
from caseback.inputs.prompts import is_one_prompt
from caseback.methods.pairs import Aligned, Pair, aligned
from caseback.methods.positions import located
from caseback.model.model import Model
from caseback.model.reading import ask, scoring, tokenise
from caseback.network.conversations import REPLY, ChatPrompt
from caseback.trials import LogProb, Positions, Prompt, Result, Trial
from caseback.trials.values import plain

# The first token's outputs can be hundreds of times the others'. They would swamp a mean, and to replace
# them would upset every head that parks its attention there.
AFTER_FIRST = slice(1, None)


@dataclass(frozen=True)
class Scored:
    """A prompt or a pair: the trials that measure it intact, and how their results become one number."""

    label: str
    trials: list[Trial]
    measure: Callable[[list[Result]], float]
    match: Aligned | None = None

    @property
    def prompt(self) -> Prompt:
        """The one that is run."""
        return self.trials[0].prompt


def predicting(prompt: Prompt, scored: Positions = AFTER_FIRST) -> Trial:
    """A trial whose one read is the log-probability of each of the prompt's `scored` tokens."""
    if scored == REPLY and isinstance(prompt, ChatPrompt) and prompt.opening:
        raise CasebackError(
            f"{prompt.text!r:.80} has no reply to score. Give it as `answers`, or as the assistant's turn."
        )
    places = located(prompt, scored)
    if 0 in places:
        raise CasebackError("Nothing predicts a prompt's first token, so it has no loss. Score from 1 on.")
    return Trial(prompt, [LogProb([prompt.ids[p] for p in places], [p - 1 for p in places])])


def scored_items(
    model: Model, given: Any, answers: str | Sequence[str] | None, scored: Positions, verbatim: bool
) -> list[Scored]:
    """Pairs are measured by their score on the source, and prompts by their loss or their `answers`' loss."""
    given = list(given) if isinstance(given, Iterator) else given
    if _are_pairs(given):
        if answers is not None or verbatim or scored != AFTER_FIRST:
            raise CasebackError(
                "Pairs bring their own answers. Leave out `answers`, `scored` and `verbatim`."
            )
        return [
            Scored(str(pair), match.contrast(match.source), match.difference, match)
            for pair, match in zip(*aligned(model, given), strict=True)
        ]
    if answers is None:
        trials = [predicting(prompt, scored) for prompt in tokenise(model, given)]
    elif scored not in (AFTER_FIRST, REPLY):
        raise CasebackError("With `answers`, the whole of each answer is scored. Leave out `scored`.")
    else:
        trials = [scoring(question) for question in ask(model, given, answers, verbatim)]
    loss = partial(_loss, np.mean if answers is None else np.sum)
    return [Scored(trial.prompt.text, [trial], loss) for trial in trials]


def _are_pairs(given: object) -> bool:
    """Four texts by themselves are four prompts. As a row of a list, they can only be a pair."""

    def is_named(row: object) -> bool:
        return isinstance(row, Pair) or (isinstance(row, Mapping | pd.DataFrame) and "source_answer" in row)

    def is_row(row: object) -> bool:
        return isinstance(row, tuple | list) and len(row) >= 4 and not is_one_prompt(row)

    rows = plain(given)
    return is_named(given) or (isinstance(rows, Iterable) and any(is_named(r) or is_row(r) for r in rows))


def _loss(reduce: Callable[[np.ndarray], np.floating], results: list[Result]) -> float:
    ((logprobs,),) = results
    return -float(reduce(logprobs))
