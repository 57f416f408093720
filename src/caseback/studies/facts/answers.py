"""Comparing whole answers to one prompt, even where one is the start of another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from caseback.methods.sweeps import run_jobs
from caseback.model.model import Model
from caseback.model.reading import scoring
from caseback.network.spacing import is_spaced_word
from caseback.network.tokens import Question
from caseback.trials import Edit, Logits, LogProb, Result, Trial
from caseback.trials.reads import Read


@dataclass(frozen=True)
class Choice:
    """One prompt with each of several answers, to be run under these `edits`."""

    questions: Sequence[Question]
    edits: Sequence[Edit] = ()

    @cached_property
    def leading_on(self) -> list[list[int]]:
        """For each answer, the next tokens that would lead on to a longer one."""
        every = [question.prompt.ids + question.answer for question in self.questions]
        return [
            [other[len(ids)] for other in every if len(other) > len(ids) and other[: len(ids)] == ids]
            for ids in every
        ]


class Scorer:
    """The text "New York" is at least as likely as "New York City", whatever the model knows.

    So where one answer starts another, each is scored with its boundary: a next token that neither
    continues its last word nor leads on to a longer answer. Other answers already exclude each other.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def scores(self, choices: Iterable[Choice]) -> Iterator[np.ndarray]:
        """For each choice, the log-probability [answer] of each whole answer, in nats."""
        jobs = (((choice,), self._trials(choice)) for choice in choices)
        for (choice,), results in run_jobs(self.model, jobs):
            scores = np.array([logprobs.sum() for logprobs, *_ in results], dtype=float)
            if any(choice.leading_on):
                scores += list(map(self._boundary, choice.questions, choice.leading_on, results))
            yield scores

    def _trials(self, choice: Choice) -> list[Trial]:
        if not any(choice.leading_on):
            return [scoring(question, choice.edits) for question in choice.questions]
        trials = []
        for question in choice.questions:
            start, end = len(question.prompt.ids) - 1, len(question.prompt.ids + question.answer) - 1
            reads: list[Read] = [LogProb(question.answer, slice(start, end)), Logits(positions=end)]
            trials.append(Trial(question.prompt, reads, choice.edits, question.answer))
        return trials

    def _boundary(self, question: Question, leading_on: list[int], result: Result) -> float:
        """The log-probability that the answer, once given, ends there."""
        _, (logits,) = result
        ending = np.ones(len(logits), dtype=bool)
        ending[leading_on] = False
        if is_spaced_word(self.model.tokens.text(question.answer)[-1:]):
            ending &= self._ends_a_word
        return special.logsumexp(logits[ending]) - special.logsumexp(logits)

    @cached_property
    def _ends_a_word(self) -> np.ndarray:
        """[vocabulary]: whether a word of letters or digits is complete when this token follows it."""
        return np.array([self.model.tokens.ends_word("a", id) for id in range(self.model.network.vocabulary)])
