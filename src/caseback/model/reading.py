"""Reading states, and scoring and checking answers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.model.encoding import check_features, encoded
from caseback.network import sites
from caseback.sparse.features import Features
from caseback.trials import Activation, Edit, LogProb, Positions, Prompt, Read, Site, Top, Trial

if TYPE_CHECKING:
    from caseback.model.model import Model
    from caseback.network.tokens import Question


def ask(
    model: Model, prompts: Prompts, answers: str | Sequence[str], verbatim: bool = False, settle: bool = False
) -> list[Question]:
    """Each prompt with its answer. A single prompt, or a single answer, goes with all of the other."""
    verbatim = arguments.switch(verbatim, "verbatim")
    return [
        model.tokens.question(prompt, answer, verbatim=verbatim, settle=settle)
        for prompt, answer in arguments.paired(prompts, answers)
    ]


def tokenise(model: Model, prompts: Prompts) -> list[Prompt]:
    """One prompt or several, in tokens."""
    return [model.prompt(prompt) for prompt in arguments.prompts(prompts)]


def states(
    model: Model, prompts: Prompts, site: str | Features = "state", positions: Positions = -1
) -> xr.DataArray:
    """What the model holds at `site`, at every level.

    States are [prompt, depth, width]; "attention" and "mlp" writes [prompt, block, width]; "head"
    outputs, "query", "key" and "value" [prompt, block, head, width]; and "neuron" [prompt, block, neuron].
    `Features` give their activations, [prompt, feature].

    Unless `positions` is one index, a `position` axis follows `prompt`. The coordinate `token` holds the text
    of each position. Shorter prompts, and blocks with fewer or smaller heads, are padded with NaN.
    """
    model.keep_up()
    tokenised, positions = tokenise(model, prompts), arguments.positions(positions)
    places = [prompt.locate(positions) for prompt in tokenised]
    if not any(counts := list(map(len, places))):
        raise CasebackError(f"{positions!r} selects no position of any prompt. Choose other positions.")
    if isinstance(site, Features):
        array = _features(model, tokenised, site, positions, counts)
    else:
        array = _values(model, tokenised, arguments.site(site, sites.editable(), "read"), positions, counts)
    tokens, label = np.full((len(tokenised), max(counts)), "", dtype=object), cache(model.tokens.label)
    for row, prompt, chosen in zip(tokens, tokenised, places, strict=True):
        row[: len(chosen)] = [label(prompt.ids[place]) for place in chosen]
    array = array.assign_coords(prompt=[p.text for p in tokenised], token=(("prompt", "position"), tokens))
    return array.isel(position=0) if isinstance(positions, int) else array


def _features(
    model: Model, prompts: list[Prompt], features: Features, positions: Positions, counts: list[int]
) -> xr.DataArray:
    check_features(model, features)
    values = arguments.padded((len(prompts), max(counts), len(features)), sum(counts) * len(features))
    reads = features.reads(positions)
    found = encoded(model, features, [Trial(prompt, reads) for prompt in prompts])
    for row, (activations, _) in zip(values, found, strict=True):
        row[: len(activations)] = activations
    coords = {"feature": range(len(features))}
    return xr.DataArray(values, coords, ["prompt", "position", "feature"], name="activation")


def _values(
    model: Model, tokenised: list[Prompt], site: str, positions: Positions, counts: list[int]
) -> xr.DataArray:
    kind, levels = sites.named(site), model.network.require(site)
    places = [model.network.places[site][level] for level in levels]
    units, size = max(place.units for place in places), max(place.size for place in places)
    values = arguments.padded(
        (len(tokenised), max(counts), len(levels), units, size), sum(counts) * len(levels) * units * size
    )
    reads = [Activation(Site(site, level), positions) for level in levels]
    for row, result in zip(values, model.run([Trial(prompt, reads) for prompt in tokenised]), strict=True):
        for index, (held, place) in enumerate(zip(result, places, strict=True)):
            row[: len(held), index, : place.units, : place.size] = held.reshape(-1, place.units, place.size)
    dims, coords = ["prompt", "position", kind.axis], {kind.axis: levels}
    if kind.unit is None:
        return xr.DataArray(values[:, :, :, 0], coords, [*dims, "width"], name=site)
    labels = coords | {kind.unit: list(range(units))}
    if kind.unit == "neuron":
        return xr.DataArray(values[..., 0], labels, [*dims, kind.unit], name=site)
    return xr.DataArray(values, labels, [*dims, kind.unit, "width"], name=site)


def scoring(question: Question, edits: Sequence[Edit] = ()) -> Trial:
    """A trial whose one read sums to the log-probability of the whole answer."""
    return Trial(question.prompt, [LogProb(question.answer, slice(-1, None))], edits, question.answer[:-1])


def score(
    model: Model, prompts: Prompts, answers: str | Sequence[str], verbatim: bool = False
) -> xr.DataArray:
    """[prompt]: the log-probability of each whole answer, in nats."""
    questions = ask(model, prompts, answers, verbatim)
    totals = [float(logprobs.sum()) for (logprobs,) in model.run(list(map(scoring, questions)))]
    coords = {
        "prompt": [question.prompt.text for question in questions],
        "answer": ("prompt", [model.tokens.text(question.answer) for question in questions]),
    }
    return xr.DataArray(totals, coords, "prompt", name="logprob")


def answered(
    model: Model, questions: Sequence[Question], edits: Sequence[Sequence[Edit]] | None = None
) -> xr.Dataset:
    """Whether greedy decoding, under each question's `edits`, gives its whole answer and then a boundary.

    [prompt]: `correct`, and `said`, the greedy text up to its first departure from the answer.
    """
    trials = (
        greedy(question, edits=its_edits)
        for question, its_edits in zip(questions, edits or [()] * len(questions), strict=True)
    )
    return marked(model, questions, (top for (top,) in model.run(trials)))


def greedy(question: Question, *reads: Read, edits: Sequence[Edit] = ()) -> Trial:
    """A trial whose first read is the top token at each step of the answer, and after it."""
    return Trial(question.prompt, [Top(1, slice(-1, None)), *reads], edits, question.answer)


def marked(model: Model, questions: Sequence[Question], tops: Iterable[np.ndarray]) -> xr.Dataset:
    """What `answered` gives, from the first read of each question's `greedy` trial."""
    correct, said = [], []
    for question, top in zip(questions, tops, strict=True):
        chosen, length = top[:, 0].tolist(), len(question.answer)
        agreed = next((i for i in range(length) if chosen[i] != question.answer[i]), length)
        right = agreed == length and model.tokens.ends_word(model.tokens.text(question.answer), chosen[-1])
        correct.append(right)
        said.append(model.tokens.text(question.answer if right else chosen[: agreed + 1]))
    variables = {"correct": ("prompt", np.array(correct, dtype=bool)), "said": ("prompt", said)}
    return xr.Dataset(variables, {"prompt": [question.prompt.text for question in questions]})
