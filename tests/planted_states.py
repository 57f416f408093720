"""Captures the studies that build on `faces` from planted states: all runs but the model."""

from dataclasses import replace
from unittest import mock

import numpy as np
import xarray as xr
from judging import holding

from caseback.clocks import cycles, questions
from caseback.planning import catalogue
from caseback.store import captures
from caseback.studies.faces.capture import with_kept

DEPTHS, WIDTH = 10, 48
JUDGED = 8


def on_circle(places, count, plane=0):
    """[row, width]: `places`, in steps, on a unit circle in one of several orthogonal planes."""
    states = np.zeros((len(places), WIDTH))
    angles = 2 * np.pi * np.asarray(places, dtype=float) / count
    states[:, 2 * plane], states[:, 2 * plane + 1] = np.cos(angles), np.sin(angles)
    return states


def on_line(places, count):
    return np.outer(np.asarray(places, dtype=float) % count / count * 4, np.eye(WIDTH)[0])


def nowhere(table):
    return np.zeros((len(table), WIDTH))


def counts(table):
    """[row]: how many values each row's cycle has."""
    return table.groupby("cycle").start.transform("max").to_numpy() + 1


def reader(planted, rng, noise=0.02, answered=lambda table: True):
    """Replaces `questions.read`. `planted(table)` [row, width] appears from depth 5; depth 0 is blank."""

    def read(model, table, parts=None, known=None):
        states = rng.normal(0, noise, (len(table), DEPTHS, WIDTH))
        states[:, 5:] += planted(table)[:, None]
        for rows in table.groupby(cycles.TEMPLATE).indices.values():
            states[rows] += rng.normal(0, 3, WIDTH)  # the wording, which outweighs all else
        states[:, 0] = 1
        return xr.Dataset(
            {name: ("prompt", table[name].tolist()) for name in table.columns.drop("text")}
            | {
                "prompt_text": ("prompt", table.text.tolist()),
                "prompt_ids": (("prompt", "prompt_token"), np.zeros((len(table), 1), dtype=np.int32)),
                "correct": ("prompt", np.broadcast_to(answered(table), len(table))),
                "said": ("prompt", table.answer.tolist()),
                "state": (("prompt", "depth", "width"), states.astype(np.float32)),
            }
        )

    return read


def captured_from(name, setup, read, read_twin=None):
    """`setup`, holding the captures of `faces` and of this study."""
    study, plain = catalogue.find(name), cycles.items(setup, [0])
    setup = replace(setup, captures={"faces": with_kept(read(None, plain), 0.6)})
    with mock.patch.object(questions, "read", read):
        made = {name: study.capture(None, setup)}
    if read_twin:
        with mock.patch.object(questions, "states", read_twin):
            made |= {
                "faces.twin": read_twin(None, plain),
                f"{name}.twin": study.capture(None, replace(setup, role="twin")),
            }
    return holding(setup, {key: captures.decode(captures.encode(value)) for key, value in made.items()})
