"""Reads the lens on every prompt, and on a stretch of ordinary text."""

from itertools import islice

import numpy as np
import xarray as xr

from caseback.inputs.text import windows
from caseback.methods.lens import lens, read_out, token_labels
from caseback.model.model import Model
from caseback.model.reading import answered, ask
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.studies.lens import design
from caseback.trials import ALL


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    prompts, positions = len(design.items(setup)), setup.settings_as(design.Settings).text_positions
    return 12 * prompts + positions + (prompts + positions) * (shape.blocks + 1) * shape.unembedding


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The lens's readings [prompt, depth], what the model says [prompt], and `ordinary_top`."""
    settings, items = setup.settings_as(design.Settings), design.items(setup)
    texts, answers = [item.text for item in items], [item.answer for item in items]
    questions = ask(model, texts, answers, verbatim=True, settle=True)
    read = lens(model, texts, answers, top=settings.candidates, verbatim=True)
    behaviour = answered(model, questions)
    return (
        xr.merge([read.drop_vars(["prompt", "top_token", "top_prob"]), behaviour.drop_vars("prompt")])
        .assign(prompt_variables([question.prompt for question in questions]))
        .assign(
            kind=("prompt", [item.kind for item in items]),
            answer=("prompt", answers),
            chinese=("prompt", [item.chinese for item in items]),
            slipped=("prompt", _slipped(model, items)),
        )
        .assign(_ordinary(model, setup))
    )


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
    stream = windows(setup.text, model.tokens.encode, settings.window, model.tokens.start)
    prompts = list(islice(stream, max(settings.text_positions // settings.window, 1)))
    tops = [read_out(model, model.states(prompt, positions=ALL).values[0])["top_id"] for prompt in prompts]
    leading = token_labels(model, np.concatenate(tops)[..., 0])
    return xr.Dataset(
        {"ordinary_top": (("position", "depth"), leading), **prompt_variables(prompts, "window")}
    )
