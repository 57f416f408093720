"""Reads the lens on every prompt, on each prompt's last token by itself, and on ordinary text."""

from functools import partial
from itertools import cycle, islice

import numpy as np
import xarray as xr

from caseback.methods.lens import lens, read_out, token_labels, top_ids
from caseback.model.model import Model
from caseback.model.reading import ask, greedy, marked
from caseback.network.tokens import Question
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.lens import design
from caseback.studies.ordinary import ordinary_windows
from caseback.trials import ALL, Activation, Prompt, Site

WINDOWS_IN_A_PART = 6
CONTEXTS = 2  # the windows of ordinary text after which the prompts' last tokens are read
PROMPT_TOKENS = 9  # of a typical prompt and its answer, less what it shares with others
SLOWDOWN = Slowdown(batched=1.7, reference=1.7)


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    settings, reading = setup.settings_as(design.Settings), (shape.blocks + 1) * shape.unembedding
    # A prompt is read as it is, as a steady state, and by its last token after ordinary text.
    prompts = len(design.items(setup)) * (PROMPT_TOKENS + 1 + 3 * reading)
    return prompts + CONTEXTS * settings.window + settings.text_positions * (1 + reading)


def cost_twin(setup: Setup, shape: Shape) -> float:
    """The work of `capture_twin`."""
    return len(design.twin_items(setup)) * (PROMPT_TOKENS + (shape.blocks + 1) * shape.unembedding)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The lens's readings [prompt, depth], what the model says [prompt], `ending_top` and `ordinary_top`."""
    settings, items = setup.settings_as(design.Settings), design.items(setup)
    questions = _asked(model, [(item.text, item.answer) for item in items])
    stream = ordinary_windows(model, setup, settings.window)
    windows = list(islice(stream, max(settings.text_positions // settings.window, 1)))
    read = setup.parts.one(partial(_prompts, model, items, questions, settings.candidates))
    endings = setup.parts.one(partial(_endings, model, questions, windows[:CONTEXTS]))
    ordinary = setup.parts.rows(partial(_tops, model), windows, WINDOWS_IN_A_PART)
    return read.assign(
        ending_top=endings.ending_top,
        ordinary_top=(("position", "depth"), token_labels(model, ordinary)),
        **prompt_variables(windows, "window"),
    )


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The readings alone, on a few prompts of each kind. No verdict rests on them."""
    items = design.twin_items(setup)
    texts, answers = [item.text for item in items], [item.answer for item in items]
    read = setup.parts.one(lambda: lens(model, texts, answers, verbatim=True).drop_vars("prompt"))
    return read.assign(kind=("prompt", [item.kind for item in items]))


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


def _asked(model: Model, pairs: list[tuple[str, str]]) -> list[Question]:
    return [question for text, answer in pairs for question in ask(model, text, answer, True, settle=True)]


def _prompts(model: Model, items: list[design.Item], questions: list[Question], top: int) -> xr.Dataset:
    """One pass over a prompt gives its states, and whether it gets its answer or its likely wrong one."""
    reads = [Activation(Site("state", depth), -1) for depth in range(model.blocks + 1)]
    has_slip = np.array([item.slip is not None for item in items])
    slips = _asked(model, [(item.text, item.slip) for item in items if item.slip is not None])
    results = list(model.run([*(greedy(question, *reads) for question in questions), *map(greedy, slips)]))
    behaviour = marked(model, [*questions, *slips], [result[0] for result in results]).drop_vars("prompt")
    slipped = has_slip.copy()
    slipped[has_slip] = behaviour.correct.values[len(items) :]
    states = np.array([np.concatenate(result[1:]) for result in results[: len(items)]])
    targets = np.array([question.answer[:1] for question in questions])
    read = read_out(model, states, top, targets)
    read["candidate"], read["candidate_prob"] = token_labels(model, read.pop("top_id")), read.pop("top_prob")
    read["steady_prob"] = np.full_like(read["answer_prob"], np.nan)
    if (right := behaviour.correct.values[: len(items)]).any():  # No claim counts the other prompts.
        steady = read_out(model, steady_states(states[right]), targets=targets[right])
        read["steady_prob"][right] = steady["answer_prob"]
    described = {
        name: ("prompt", [getattr(item, name) for item in items])
        for name in ("kind", "wording", "answer", "chinese")
    }
    return (
        behaviour.isel(prompt=slice(len(items)))
        .assign({name: (("prompt", "depth", "rank")[: values.ndim], values) for name, values in read.items()})
        .assign(prompt_variables([question.prompt for question in questions]))
        .assign(described | {"slipped": ("prompt", slipped)})
        .assign_coords(depth=range(len(reads)), rank=range(1, top + 1))
    )


def _endings(model: Model, questions: list[Question], windows: list[Prompt]) -> xr.Dataset:
    """`ending_top` [ending, depth]: the top token on each prompt's last token, put after ordinary text."""
    length = len(windows[0].ids)
    contexts = [window.ids[:end] for end in range(length // 2, length) for window in windows]
    spliced = [
        Prompt("an ending", (*context, question.prompt.ids[-1]))
        for question, context in zip(questions, cycle(contexts))
    ]
    leading = top_ids(model, model.states(spliced).values)
    return xr.Dataset({"ending_top": (("ending", "depth"), token_labels(model, leading))})


def _tops(model: Model, windows: list[Prompt]) -> np.ndarray:
    """[position, depth]: the id of the lens's top token."""
    return top_ids(model, np.concatenate(model.states(windows, positions=ALL).values))
