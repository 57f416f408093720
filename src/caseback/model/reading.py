"""Reading states, and scoring and checking answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.model import arguments
from caseback.model.arguments import Prompts
from caseback.network import sites
from caseback.trials import Activation, Edit, LogProb, Positions, Prompt, Site, Top, Trial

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


def states(model: Model, prompts: Prompts, site: str = "state", positions: Positions = -1) -> xr.DataArray:
    """What the model holds at `site`, at every level.

    States are [prompt, depth, width]; "attention" and "mlp" writes [prompt, block, width]; "head"
    outputs, "query", "key" and "value" [prompt, block, head, width]; and "neuron" [prompt, block, neuron].
    Unless `positions` is one index, a `position` axis follows `prompt`. Shorter prompts, and blocks with
    fewer or smaller heads, are padded with NaN.
    """
    model.keep_up()
    kind = sites.named(arguments.site(site, sites.editable(), "read"))
    tokenised, positions = tokenise(model, prompts), arguments.positions(positions)
    levels = model.network.require(site)
    places = [model.network.places[site][level] for level in levels]
    counts = [len(prompt.locate(positions)) for prompt in tokenised]
    if not any(counts):
        raise CasebackError(f"{positions!r} selects no position of any prompt. Choose other positions.")
    units, size = max(place.units for place in places), max(place.size for place in places)
    values = arguments.padded(
        (len(tokenised), max(counts), len(levels), units, size), sum(counts) * len(levels) * units * size
    )
    reads = [Activation(Site(site, level), positions) for level in levels]
    for row, result in zip(values, model.run([Trial(prompt, reads) for prompt in tokenised]), strict=True):
        for index, (held, place) in enumerate(zip(result, places, strict=True)):
            row[: len(held), index, : place.units, : place.size] = held.reshape(-1, place.units, place.size)
    coords: dict[str, Sequence] = {"prompt": [prompt.text for prompt in tokenised], kind.axis: levels}
    if kind.unit == "neuron":
        dims = ["prompt", "position", kind.axis, kind.unit]
        array = xr.DataArray(values[..., 0], coords | {kind.unit: range(units)}, dims, name=site)
    elif kind.unit:
        dims = ["prompt", "position", kind.axis, kind.unit, "width"]
        array = xr.DataArray(values, coords | {kind.unit: range(units)}, dims, name=site)
    else:
        array = xr.DataArray(
            values[:, :, :, 0], coords, ["prompt", "position", kind.axis, "width"], name=site
        )
    return array.isel(position=0) if isinstance(positions, int) else array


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
        Trial(question.prompt, [Top(1, slice(-1, None))], its_edits, question.answer)
        for question, its_edits in zip(questions, edits or [()] * len(questions), strict=True)
    )
    correct, said = [], []
    for question, (top,) in zip(questions, model.run(trials), strict=True):
        greedy, length = top[:, 0].tolist(), len(question.answer)
        agreed = next((i for i in range(length) if greedy[i] != question.answer[i]), length)
        right = agreed == length and model.tokens.ends_word(model.tokens.text(question.answer), greedy[-1])
        correct.append(right)
        said.append(model.tokens.text(question.answer if right else greedy[: agreed + 1]))
    variables = {"correct": ("prompt", np.array(correct, dtype=bool)), "said": ("prompt", said)}
    return xr.Dataset(variables, {"prompt": [question.prompt.text for question in questions]})
