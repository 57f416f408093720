"""Asks in each language, and keeps where the last token lies on the English face and on its own."""

import numpy as np
import xarray as xr

from caseback.clocks import cycles, questions
from caseback.clocks.face import Face
from caseback.errors import UnsupportedError
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape
from caseback.studies.languages import design


def cost(setup: Setup, shape: Shape) -> float:
    """The mean of the model's cost and the twin's, since a run counts this once for each."""
    table = design.items(setup)
    return (
        0 if table.empty else (cycles.work(table, shape) + cycles.work(table[table.steps == "0"], shape)) / 2
    )


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """`point` [prompt, depth, 2] is in the English plane, and `own_point` in its language's own."""
    table = design.items(setup)
    if table.empty:
        raise UnsupportedError("None of the plan's cycles is given in another language.")
    parts = []
    # One language at a time, so that only its states are ever held.
    for (_, name), own in table.groupby(["language", "cycle"], sort=False):
        read = questions.read(model, own)
        states, plain = read.state.values, (own.steps == "0").to_numpy()
        faces = {
            "point": Face.of(setup.captures["faces"], name),
            "own_point": Face(own[plain], states[plain]),
        }
        centred = cycles.centred(states, own)
        for variable, face in faces.items():
            points = face.points(centred)
            read[variable] = (
                ("prompt", "depth", "axis"),
                np.stack([points.real, points.imag], -1, dtype=np.float32),
            )
        parts.append(read.drop_vars("state"))
    return _joined(parts)


def capture_twin(model: Model, setup: Setup) -> xr.Dataset:
    """The plain prompts' states, whole: the twin's English face is not at hand until the analysis."""
    stated = design.items(setup, [0]).groupby("language", sort=False)
    return _joined([questions.read(model, own) for _, own in stated])


def _joined(parts: list[xr.Dataset]) -> xr.Dataset:
    longest = max(part.sizes["prompt_token"] for part in parts)
    padded = [
        part.pad(prompt_token=(0, longest - part.sizes["prompt_token"]), constant_values=-1) for part in parts
    ]
    return xr.concat(padded, "prompt")
