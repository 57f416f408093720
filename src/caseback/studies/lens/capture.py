"""Reads the lens on every prompt, and on a stretch of ordinary text."""

from functools import partial
from itertools import islice

import numpy as np
import xarray as xr

from caseback.methods.lens import lens, read_out, token_labels
from caseback.model.model import Model
from caseback.model.reading import answered, ask
from caseback.network.tokens import Question
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.lens import design
from caseback.studies.ordinary import ordinary_windows
from caseback.trials import ALL, Prompt

WINDOWS_IN_A_PART = 6
SLOWDOWN = Slowdown(batched=1.4, reference=1.4)


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    steady = 5 + (shape.blocks + 1) * shape.unembedding
    return cost_twin(setup, shape) + len(design.items(setup)) * (7 + steady)


def cost_twin(setup: Setup, shape: Shape) -> float:
    """The work of `capture_twin`, which checks no answers and reads no steady states."""
    prompts, positions = len(design.items(setup)), setup.settings_as(design.Settings).text_positions
    return 8 * prompts + positions + (prompts + positions) * (shape.blocks + 1) * shape.unembedding


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The lens's readings [prompt, depth], what the model says [prompt], and `ordinary_top`."""
    return setup.parts.one(partial(_prompts, model, setup)).assign(_ordinary(model, setup))


def _prompts(model: Model, setup: Setup) -> xr.Dataset:
    settings, items = setup.settings_as(design.Settings), design.items(setup)
    texts, answers = [item.text for item in items], [item.answer for item in items]
    questions = ask(model, texts, answers, verbatim=True, settle=True)
    read = lens(model, texts, answers, top=settings.candidates, verbatim=True)
    behaviour = answered(model, questions)
    read["steady_prob"] = ("prompt", "depth"), _steady(model, questions)
    return (
        xr.merge([read.drop_vars(["prompt", "top_token", "top_prob"]), behaviour.drop_vars("prompt")])
        .assign(prompt_variables([question.prompt for question in questions]))
        .assign(
            kind=("prompt", [item.kind for item in items]),
            wording=("prompt", [item.wording for item in items]),
            answer=("prompt", answers),
            chinese=("prompt", [item.chinese for item in items]),
            slipped=("prompt", _slipped(model, items)),
        )
    )


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The readings alone. A twin answers nothing, so it is read on the prompts that the model answers."""
    items = design.items(setup)
    texts, answers = [item.text for item in items], [item.answer for item in items]
    read = setup.parts.one(lambda: lens(model, texts, answers, verbatim=True).drop_vars("prompt"))
    return read.assign(_ordinary(model, setup))


def steady_states(states: np.ndarray) -> np.ndarray:
    """[prompt, depth, width]: a straight line in equal steps, from the first of `states` to the last.

    The embedding is first scaled to the last state's length. It is far shorter and the lens ignores length,
    so the first step would otherwise make the whole journey.
    """
    start, end = states[:, :1], states[:, -1:]
    start_length, end_length = (np.linalg.norm(state, axis=-1, keepdims=True) for state in (start, end))
    start = start / np.maximum(start_length, np.finfo(np.float32).tiny) * end_length
    along = np.linspace(0, 1, states.shape[1], dtype=np.float32)[:, None]
    return start + along * (end - start)


def _steady(model: Model, questions: list[Question]) -> np.ndarray:
    """[prompt, depth]: the probability of the answer's first token, had the state moved steadily."""
    states = model.states([question.prompt for question in questions]).values
    targets = np.array([question.answer[:1] for question in questions])
    return read_out(model, steady_states(states), targets=targets)["answer_prob"]


def _slipped(model: Model, items: list[design.Item]) -> np.ndarray:
    """[prompt]: whether the model gives the item's likely wrong answer."""
    slipped = np.zeros(len(items), dtype=bool)
    slips = {index: item.slip for index, item in enumerate(items) if item.slip is not None}
    if slips:
        texts = [items[index].text for index in slips]
        questions = ask(model, texts, list(slips.values()), verbatim=True, settle=True)
        slipped[list(slips)] = answered(model, questions).correct
    return slipped


def _ordinary(model: Model, setup: Setup) -> xr.Dataset:
    """`ordinary_top` [position, depth]: the lens's top token on ordinary text."""
    settings = setup.settings_as(design.Settings)
    stream = ordinary_windows(model, setup, settings.window)
    prompts = list(islice(stream, max(settings.text_positions // settings.window, 1)))

    def tops(some: list[Prompt]) -> np.ndarray:
        return np.concatenate(
            [read_out(model, window)["top_id"] for window in model.states(some, positions=ALL).values]
        )

    leading = token_labels(model, setup.parts.rows(tops, prompts, WINDOWS_IN_A_PART)[..., 0])
    return xr.Dataset(
        {"ordinary_top": (("position", "depth"), leading), **prompt_variables(prompts, "window")}
    )
