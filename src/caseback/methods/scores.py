"""A pair's score, measured with ordinary trials."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from caseback.trials import Edit, Logits, LogProb, Prompt, Result, Trial
from caseback.trials.score import Score


def score_trials(score: Score, prompt: Prompt, edits: Sequence[Edit] = ()) -> list[Trial]:
    """The trials that `score_value` turns into the score of `prompt` under `edits`."""
    if (lead := score.shared_lead) is not None:
        return [Trial(prompt, [_last_logits(score, len(prompt.ids) + len(lead) - 1)], edits, lead)]
    return [
        Trial(prompt, [LogProb(answer, slice(-1, None))], edits, answer[:-1])
        for answer in score.source + score.target
    ]


def score_value(score: Score, results: Sequence[Result]) -> float:
    """The score, in nats, from the results of `score_trials`."""
    if score.shared_lead is not None:
        ((logits,),) = results
        return float(from_logits(score, logits[0]))
    return float(from_logits(score, np.array([logprobs.sum() for (logprobs,) in results])))


def last_tokens(score: Score) -> list[int]:
    """The last token of each answer, the source's first."""
    return [answer[-1] for answer in score.source + score.target]


def from_logits(score: Score, logits: np.ndarray) -> np.ndarray:
    """[...]: the score, from a logit or a log-probability [..., answer] for each answer."""
    source, target = logits[..., : len(score.source)], logits[..., len(score.source) :]
    return np.logaddexp.reduce(source, axis=-1) - np.logaddexp.reduce(target, axis=-1)


@lru_cache(maxsize=64)
def _last_logits(score: Score, position: int) -> Logits:
    """One read serves every trial of a pair's sweep."""
    return Logits(last_tokens(score), position)
