"""Reads the lens on every prompt, and on a stretch of ordinary text."""

from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from caseback.inputs.text import windows
from caseback.methods.lens import lens, read_out, token_labels
from caseback.model.model import Model
from caseback.model.reading import answered, ask
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape
from caseback.trials import ALL


def cost(setup: Setup, shape: Shape) -> float:
    prompts, positions = len(_items(setup)), setup.settings["text_positions"]
    return 12 * prompts + positions + (prompts + positions) * (shape.blocks + 1) * shape.unembedding


def capture(model: Model, setup: Setup) -> xr.Dataset:
    items = _items(setup)
    texts, answers = [item["text"] for item in items], [item["answer"] for item in items]
    questions = ask(model, texts, answers, verbatim=True, settle=True)
    read = lens(model, texts, answers, top=setup.settings["candidates"], verbatim=True)
    behaviour = answered(model, questions)
    slipped = np.zeros(len(items), dtype=bool)
    if prone := [index for index, item in enumerate(items) if "slip" in item]:
        slips = ask(model, [texts[i] for i in prone], [items[i]["slip"] for i in prone], True, True)
        slipped[prone] = answered(model, slips).correct
    return (
        xr.merge([read.drop_vars(["prompt", "top_token", "top_prob"]), behaviour.drop_vars("prompt")])
        .assign(prompt_variables([question.prompt for question in questions]))
        .assign(
            {
                name: ("prompt", [item.get(name, "") for item in items])
                for name in ("kind", "answer", "chinese")
            }
        )
        .assign(slipped=("prompt", slipped), **_ordinary(model, setup))
    )


def _items(setup: Setup) -> list[dict[str, str]]:
    return [
        dict(zip(kind["columns"], row, strict=True))
        | {"kind": name, "text": kind["template"].replace("{}", row[0])}
        for name, kind in setup.stimuli["kinds"].items()
        for row in kind["items"]
    ]


def _ordinary(model: Model, setup: Setup) -> dict[str, Any]:
    length = setup.settings["window"]
    stream = windows(setup.text, model.tokens.encode, length, model.tokens.start)
    prompts = list(islice(stream, max(setup.settings["text_positions"] // length, 1)))
    tops = [read_out(model, model.states(prompt, positions=ALL).values[0])["top_id"] for prompt in prompts]
    leading = token_labels(model, np.concatenate(tops)[..., 0])
    return {"ordinary_top": (("position", "depth"), leading), **prompt_variables(prompts, "window")}
