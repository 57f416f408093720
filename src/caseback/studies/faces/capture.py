"""Reads the last token's state, at every depth, for each plain statement of each value."""

import numpy as np
import pandas as pd
import xarray as xr

from caseback.clocks import costs, cycles, examples, questions, screening, selection
from caseback.clocks.schema import FewShot, cycles_of
from caseback.errors import UnsupportedError
from caseback.methods.lens import top_ids
from caseback.model.model import Model
from caseback.store.setup import Memory, Setup, Shape, Slowdown
from caseback.trials import Activation, Prompt, Site, Trial

SLOWDOWN = Slowdown(batched=2, reference=4.9)
UNREAD = -1
_LENS_WORDINGS = 2  # of each cycle
_LENS_SHARE = 0.2  # of the depths, about, at which the lens already gives the answer


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack."""
    if setup.role == "twin":
        return costs.bare_work(_twins_items(setup))
    lines = cycles.lines(setup, [0])
    lensed = _LENS_WORDINGS * lines.groupby("cycle").start.nunique().sum() * _LENS_SHARE * shape.blocks
    return costs.work(setup, lines, shape) + lensed * shape.unembedding


def memory_needed(setup: Setup, shape: Shape) -> Memory:
    """The states are held in parts, joined and encoded."""
    prompts = len(cycles.lines(setup, [0])) * setup.settings_as(FewShot).draws
    states = 4 * prompts * (shape.blocks + 2) * shape.width
    return Memory(on_host=3 * states, captured=states)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The plain prompts, with whether each is `correct` and its `state` [prompt, depth, width].

    `kept` is whether the model answers its wording. `embedding` [prompt, width] is the mean of its value's
    tokens at depth 0. For a few right answers, the lens gives the first token at all depths from `read_from`.
    """
    examples.refuse_leaks(setup)
    read = questions.read(model, cycles.items(setup, [0]), setup.parts, cycles_of(setup))
    read = with_kept(read, setup.settings["accuracy"])
    return read.assign(setup.parts.one(lambda: _first_and_last(model, setup, read)))


def with_kept(read: xr.Dataset, accuracy: float) -> xr.Dataset:
    """The plain prompts, with `kept`."""
    kept: list[bool] = []
    for _, prompts in cycles.table_of(read).groupby("cycle", sort=False):
        answered = selection.answered(prompts, accuracy)
        kept += [wording in answered for wording in selection.wordings(prompts)]
    return read.assign(kept=("prompt", kept))


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The plain prompts of the first few wordings, with their `state` [prompt, depth, width]."""
    return questions.states(model, _twins_items(setup), setup.parts, cycles_of(setup))


def _twins_items(setup: Setup) -> pd.DataFrame:
    # What the values' tokens share does not depend on the wording, so a few serve.
    return cycles.for_twin(cycles.lines(setup, [0]), 2 if setup.plan.quick else 4)


def _first_and_last(model: Model, setup: Setup, read: xr.Dataset) -> xr.Dataset:
    """The `embedding` with which each value enters the model, and the depth `read_from` which it leaves."""
    table = cycles.table_of(read)
    asked = questions.tokenised(model, table, cycles_of(setup))
    answers = [question.answers[answer] for question, answer in zip(asked, table.answer, strict=True)]
    reads = [Activation(Site("state", 0), slice(0, None))]
    embedded = model.run(
        Trial(Prompt(value, ids), reads) for value, ids in zip(table.answer, answers, strict=True)
    )
    return xr.Dataset(
        {
            "embedding": (("prompt", "width"), np.stack([tokens.mean(0) for (tokens,) in embedded])),
            "read_from": ("prompt", _read_from(model, table, read.state.values, [ids[0] for ids in answers])),
        }
    )


def _read_from(model: Model, table: pd.DataFrame, states: np.ndarray, firsts: list[int]) -> np.ndarray:
    """[prompt]. It goes down from the top, and drops each prompt where its answer is lost."""
    chosen = pd.concat(
        screening.within(kept, sorted(set(selection.wordings(kept)))[:_LENS_WORDINGS])
        for kept in (prompts[prompts.kept] for _, prompts in table.groupby("cycle"))
    )
    found, rows = np.full(len(table), UNREAD), chosen.index[chosen.correct].to_numpy()
    try:
        for depth in range(model.blocks, 0, -1):
            if len(rows):
                rows = rows[top_ids(model, states[rows, depth]) == np.array(firsts)[rows]]
                found[rows] = depth
    except UnsupportedError:  # With no lens the usual depth serves, and the finding says so.
        return np.full(len(table), UNREAD)
    return found
