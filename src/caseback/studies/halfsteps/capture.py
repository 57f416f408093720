"""Asks each half step and its neighbours, and keeps where the last token lies on the face at each depth."""

import numpy as np
import xarray as xr

from caseback.clocks import costs, cycles, questions
from caseback.clocks.face import Face, points_variable
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.halfsteps import design

SLOWDOWN = Slowdown(batched=1.2, reference=7.6)


def cost(setup: Setup, shape: Shape) -> float:
    """In tokens through the whole stack."""
    return costs.work(setup, design.lines(setup), shape)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The prompts, with each one's `point` [prompt, depth, 2] on the face. A half step has no `answer`."""
    table = design.items(setup)
    if table.empty:
        raise UnsupportedError("None of the plan's cycles has half steps.")
    read = questions.read(model, table, setup.parts)
    points = np.zeros(read.state.shape[:2], dtype=complex)
    for name, prompts in table.groupby("cycle"):
        face = Face.of(setup.captures["faces"], name)
        points[prompts.index] = face.points(cycles.centred(read.state.values[prompts.index], prompts))
    whole = (table.role != "half").to_numpy()
    return read.drop_vars("state").assign(
        answer=("prompt", table.answer.where(whole, "").tolist()),
        correct=read.correct & whole,
        point=points_variable(points),
    )
