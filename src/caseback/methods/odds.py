"""The log-odds of one group of words over another, under edits. Steering and projection are judged by it."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from caseback.errors import CasebackError
from caseback.methods.positions import check_reach
from caseback.methods.sweeps import run_jobs
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.model import Model
from caseback.model.reading import ask, scoring, tokenise
from caseback.network.tokens import Question
from caseback.trials import Edit, Logits, Result, Trial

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
    ballots = [_Ballot.of(*(ask(model, one, side, verbatim) for side in sides)) for one in asked]
    distinct = list(dict.fromkeys(variant for array in edits.values() for variant in array.values.flat))
    if made := [edit for group in distinct for edit in group]:  # They all have the same positions.
        sites = {edit.site for edit in made}
        for ballot in ballots:
            check_reach(ballot.trials(()), sites, made[0].positions, model.blocks)
    measured = dict(zip(distinct, _log_odds(model, ballots, distinct).T, strict=True))
    said = " over ".join(textwrap.shorten(", ".join(side), 80, placeholder=" …") for side in sides)
    result = xr.Dataset(None, {"prompt": [prompt.text for prompt in asked]}, {"note": f"Log-odds of {said}"})
    for name, array in edits.items():
        values = np.transpose([measured[variant] for variant in array.values.flat]).reshape(-1, *array.shape)
        result[name] = xr.DataArray(values, array.coords, ("prompt", *array.dims), attrs=array.attrs)
    return result


def unedited() -> xr.DataArray:
    """An array of no axes that holds the empty tuple of edits."""
    held = np.empty((), dtype=object)
    held[()] = ()
    return xr.DataArray(held)


def only(edits: xr.DataArray) -> tuple[Edit, ...]:
    """The one tuple of edits in an array of them."""
    if edits.size != 1:
        several = " and ".join(f"`{dim}`" for dim, size in edits.sizes.items() if size > 1)
        raise CasebackError(f"That makes several sets of edits, along {several}. Select one.")
    return edits.values.flat[0]


def titled(result: xr.Dataset, titles: Mapping[str, str]) -> xr.Dataset:
    """`result`, whose variables say what they are, so that a plot of any one of them does too."""
    note = {"note": result.attrs["note"]} if "note" in result.attrs else {}
    named = {
        name: result[name].assign_attrs(note, long_name=titles[name]) for name in titles if name in result
    }
    return result.assign(named)


@dataclass(frozen=True)
class _Ballot:
    """One prompt with each word. The first `positive` of the `questions` have the positive ones."""

    questions: list[Question]
    positive: int

    @classmethod
    def of(cls, positive: list[Question], negative: list[Question]) -> "_Ballot":
        """Words that come to the same tokens, as "good" and " good" may, count once."""
        sides = [{q.prompt.ids + q.answer: q for q in side} for side in (positive, negative)]
        if sides[0].keys() & sides[1].keys():
            raise CasebackError("Give at least one positive and one negative word, and none that is both.")
        return cls([*sides[0].values(), *sides[1].values()], len(sides[0]))

    @cached_property
    def _one_read(self) -> Logits | None:
        """For single tokens, the softmax's denominator cancels in the odds, which spares the vocabulary."""
        shared = self.questions[0].prompt.ids
        if all(len(question.answer) == 1 and question.prompt.ids == shared for question in self.questions):
            return Logits([question.answer[0] for question in self.questions])
        return None

    def trials(self, edits: Sequence[Edit]) -> list[Trial]:
        if self._one_read:
            return [Trial(self.questions[0].prompt, [self._one_read], edits)]
        return [scoring(question, edits) for question in self.questions]

    def scores(self, results: list[Result]) -> np.ndarray:
        """[question]: each whole answer's log-probability, up to a constant."""
        if self._one_read:
            ((logits,),) = results
            return logits[0]
        return np.array([logprobs.sum() for (logprobs,) in results])

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """[edit], from `scores` [edit, question]."""
        for_positive, for_negative = np.split(scores, [self.positive], axis=-1)
        return logsumexp(for_positive, axis=-1) - logsumexp(for_negative, axis=-1)


def _log_odds(model: Model, ballots: list[_Ballot], edits: list[Sequence[Edit]]) -> np.ndarray:
    """[prompt, edit]. The prompts go through in one stream, since a few edits would not fill a batch."""
    done = run_jobs(model, ((ballot, ballot.trials(variant)) for ballot in ballots for variant in edits))
    scores = (ballot.scores(results) for ballot, results in done)
    return np.array(
        [
            ballot.log_odds(np.array(list(islice(scores, len(edits)))))
            for ballot in model.track(ballots, "prompts")
        ]
    )
