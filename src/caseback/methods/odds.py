"""The log-odds of one group of words over another, under edits. Steering and projection are judged by it."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from caseback.errors import CasebackError
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.reading import Prompts, ask, scoring, tokenise
from caseback.network.tokens import Question
from caseback.trials import Edit, Logits, Trial

Words = str | Sequence[str]


def log_odds(
    model: Model,
    prompts: Prompts,
    edits: Mapping[str, xr.DataArray],
    positive: Words,
    negative: Words,
    verbatim: bool,
) -> xr.Dataset:
    """A variable [prompt, ...] for each of `edits`, which are arrays [...] that hold tuples of edits."""
    sides = arguments.words(positive, "positive word"), arguments.words(negative, "negative word")
    asked = tokenise(model, prompts)
    questions = [(ask(model, one, sides[0], verbatim), ask(model, one, sides[1], verbatim)) for one in asked]
    distinct = list(dict.fromkeys(own for array in edits.values() for own in array.values.flat))
    odds = np.array([_log_odds(model, *both, distinct) for both in model.track(questions, "prompts")])
    measured = dict(zip(distinct, odds.T, strict=True))
    said = " over ".join(textwrap.shorten(", ".join(side), 80, placeholder=" …") for side in sides)
    result = xr.Dataset(None, {"prompt": [prompt.text for prompt in asked]}, {"note": f"Log-odds of {said}"})
    for name, array in edits.items():
        values = np.transpose([measured[own] for own in array.values.flat]).reshape(-1, *array.shape)
        result[name] = xr.DataArray(values, array.coords, ("prompt", *array.dims), attrs=array.attrs)
    return result


def unedited() -> xr.DataArray:
    """An array of no axes that holds the empty tuple of edits."""
    held = np.empty((), dtype=object)
    held[()] = ()
    return xr.DataArray(held)


def _log_odds(
    model: Model, positive: list[Question], negative: list[Question], edits: list[Sequence[Edit]]
) -> np.ndarray:
    """[edit]. Words that come to the same tokens, as "good" and " good" may, count once."""
    sides = [{q.prompt.ids + q.answer: q for q in side} for side in (positive, negative)]
    if sides[0].keys() & sides[1].keys():
        raise CasebackError("Give at least one positive and one negative word, and none that is both.")
    scores = _scores(model, [*sides[0].values(), *sides[1].values()], edits)
    for_positive, for_negative = np.split(scores, [len(sides[0])], axis=-1)
    return logsumexp(for_positive, axis=-1) - logsumexp(for_negative, axis=-1)


def _scores(model: Model, questions: list[Question], edits: list[Sequence[Edit]]) -> np.ndarray:
    """[edit, question]: each whole answer's log-probability, up to a constant for each edit."""
    shared = questions[0].prompt
    if all(len(question.answer) == 1 and question.prompt.ids == shared.ids for question in questions):
        # The softmax's denominator cancels in the odds, which spares the rest of the vocabulary.
        reads = [Logits([question.answer[0] for question in questions])]
        return np.array([logits[0] for (logits,) in model.run(Trial(shared, reads, own) for own in edits)])
    trials = (scoring(question, own) for own in edits for question in questions)
    return np.array([logprobs.sum() for (logprobs,) in model.run(trials)]).reshape(len(edits), -1)
