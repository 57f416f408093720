"""Reading states, and scoring and checking answers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.trials import Activation, Edit, LogProb, Positions, Prompt, Site, Top, Trial

if TYPE_CHECKING:
    from caseback.model.model import Model
    from caseback.network.tokens import Question

Prompts = str | Prompt | Iterable[str | Prompt]


def listed(prompts: Prompts) -> list[str | Prompt]:
    items = [prompts] if isinstance(prompts, str | Prompt) else list(prompts)
    if not items:
        raise CasebackError("There is nothing to measure: give at least one prompt.")
    return items


def ask(
    model: Model, prompts: Prompts, answers: str | Sequence[str], verbatim: bool = False, settle: bool = False
) -> list[Question]:
    """Each prompt with its answer. A single prompt, or a single answer, goes with all of the other."""
    asked, given = listed(prompts), [answers] if isinstance(answers, str) else list(answers)
    if len(asked) == 1 and given:
        asked *= len(given)
    if len(given) == 1:
        given *= len(asked)
    if len(asked) != len(given):
        raise CasebackError(f"There are {len(asked)} prompts and {len(given)} answers. Give one for each.")
    return [
        model.tokens.question(prompt, answer, verbatim=verbatim, settle=settle)
        for prompt, answer in zip(asked, given, strict=True)
    ]


def states(model: Model, prompts: Prompts, site: str = "state", positions: Positions = -1) -> xr.DataArray:
    """What the model holds at `site`, at every level.

    States are [prompt, depth, width]; "attention" and "mlp" writes [prompt, block, width]; and "head"
    outputs [prompt, block, head, width]. Unless `positions` is one index, a `position` axis follows
    `prompt`, and shorter prompts are padded with NaN.
    """
    tokenised = [model.prompt(prompt) for prompt in listed(prompts)]
    levels = model.network.require(site)
    reads = [Activation(Site(site, level), positions) for level in levels]
    rows = [np.stack(result, axis=1) for result in model.run(Trial(prompt, reads) for prompt in tokenised)]
    values = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), np.nan, dtype=np.float32)
    for index, row in enumerate(rows):
        values[index, : len(row)] = row
    axis = "depth" if site == "state" else "block"
    coords: dict[str, Sequence] = {"prompt": [prompt.text for prompt in tokenised], axis: levels}
    dims = ["prompt", "position", axis, "width"]
    if site == "head":
        values = values.reshape(*values.shape[:3], model.heads, -1)
        dims.insert(3, "head")
        coords["head"] = range(model.heads)
    array = xr.DataArray(values, coords, dims, name=site)
    return array.isel(position=0) if isinstance(positions, Integral) else array


def scoring(question: Question, edits: Sequence[Edit] = ()) -> Trial:
    """A trial whose one read sums to the log-probability of the whole answer."""
    return Trial(question.prompt, [LogProb(question.answer, slice(-1, None))], edits, question.answer[:-1])


def score(
    model: Model, prompts: Prompts, answers: str | Sequence[str], verbatim: bool = False
) -> xr.DataArray:
    """[prompt]: the log-probability of each whole answer, in nats."""
    questions = ask(model, prompts, answers, verbatim)
    totals = [float(logprobs.sum()) for (logprobs,) in model.run(map(scoring, questions))]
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
        Trial(question.prompt, [Top(1, slice(-1, None))], own, question.answer)
        for question, own in zip(questions, edits or [()] * len(questions), strict=True)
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
