"""Captures of the studies `faces` and `turns` with a known geometry."""

import numpy as np
import xarray as xr
from judging import holding, planned

from caseback.clocks import cycles, screening
from caseback.clocks.face import Face
from caseback.store.setup import Setup
from caseback.studies.faces.capture import with_kept
from caseback.studies.turns.refits import Refits

BLOCKS, WIDTH, JUDGED = 18, 96, 16
NOTES = {
    "values": ["do", "re", "mi", "fa", "sol", "la", "ti"],
    "formats": [
        {
            "line": "{start} {wording} {result}",
            "wordings": {str(shift): [f"up {shift} {way}" for way in "abcdefghijkl"] for shift in range(4)},
            "two_steps": {"1+2": [f"up 1 then 2 {way}" for way in "abcdefghijkl"]},
        }
    ],
}
STEP = 2 * np.pi / 7


def about(study, asked, **settings):
    """A study's quick setup, with its claims made of these cycles alone."""
    more = {"use": {}, "turns": {"wordings": 12, "further": 12}}.get(study, {"wordings": 12})
    setup = planned(study, {"cycles": asked}, **more | settings)
    claims = {
        id.removesuffix("days") + name: claim.model_copy(update={"subject": name})
        for id, claim in setup.claims.items()
        if claim.subject == "days"
        for name in asked
    }
    return Setup(setup.plan.model_copy(update={"claims": claims}))


def notes(study, **settings):
    return about(study, {"notes": NOTES}, **settings)


def ring(angles):
    """[..., WIDTH]: points on the unit circle."""
    points = np.zeros((*np.shape(angles), WIDTH))
    points[..., 0], points[..., 1] = np.cos(angles), np.sin(angles)
    return points


def as_capture(table, correct=True, **variables):
    columns = {name: ("prompt", column.to_numpy()) for name, column in table.drop(columns="text").items()}
    answers = {
        "correct": np.broadcast_to(correct, len(table)),
        "said": table.answer,
        "prompt_text": table.text,
    }
    return xr.Dataset(
        columns | {name: ("prompt", np.array(column)) for name, column in answers.items()} | variables
    )


def _in_use(states, table, rng, noise):
    """With noise, and a large offset for each wording. All prompts end alike, so depth 0 has no face."""
    width = states.shape[-1]
    offsets = 20 * rng.standard_normal((len(table), width))[table.groupby(cycles.TEMPLATE).ngroup()]
    states = states + offsets[:, None] + noise * rng.standard_normal((len(table), BLOCKS + 1, width))
    states[:, 0] = 1
    return states.astype(np.float32)


def with_face(setup, means, twin_means=None, correct=True, seed=0):
    """`means` [value, width] at every depth. The twin's are noise unless given."""
    table, rng = cycles.items(about("faces", setup.stimuli["cycles"]), [0]), np.random.default_rng(seed)
    twin_means = rng.standard_normal(means.shape) if twin_means is None else twin_means
    model, twin = (
        {"state": (("prompt", "depth", "width"), _in_use(side[table.start, None], table, rng, 0.01))}
        for side in (means, twin_means)
    )
    model["embedding"] = ("prompt", "width"), twin_means[table.start]
    model["read_from"] = "prompt", np.full(len(table), JUDGED)
    faces = with_kept(as_capture(table, correct, **model), 0.6)
    return holding(setup, {"faces": faces, "faces.twin": as_capture(table, **twin)})


def with_turns(
    setup,
    path,
    correct=lambda table: True,
    second_only=False,
    plain=True,
    noise=0.02,
    twin_turn=0,
    means=None,
):
    """`path(table, start, end, depths, rng)` gives states [prompt, depth, WIDTH], from angles [prompt, 1]."""
    rng, twin_means = np.random.default_rng(1), np.random.default_rng(2).standard_normal((7, WIDTH))
    setup = with_face(setup, ring(STEP * np.arange(7)) if means is None else means, twin_means, correct=plain)
    table = cycles.items(notes("turns")).query("steps != '0'").reset_index(drop=True)
    start, end = (STEP * values.to_numpy()[:, None] for values in (table.start, table.start + table["shift"]))
    states = _in_use(path(table, start, end, np.arange(BLOCKS + 1), rng), table, rng, noise)
    face = Face.of(setup.captures["faces"], "notes")
    variables = {
        **face.placed(states, table, 7),
        **Refits(face).placed(states, table, 7),
        "second_only": ("prompt", np.full(len(table), second_only)),
    }
    variables["prompt_ids"] = ("prompt", "prompt_token"), np.zeros((len(table), 1), dtype=int)
    every = as_capture(table, correct(table), **variables)
    screens = notes("turns").settings_as(screening.Screening)
    captures = {"turns": screening.screened(table, lambda some: every.isel(prompt=some.index), screens)}
    steps = table[table.steps == "1"]
    ends = twin_means[(steps.start + twin_turn) % 7, None]
    state = ("prompt", "depth", "width"), _in_use(ends, steps, rng, 0.01)
    return holding(setup, captures | {"turns.twin": as_capture(steps, state=state)})


def progress(depths):
    """From 0 at depth 6 to 1 at depth 13."""
    return np.clip((depths - 6) / 7, 0, 1)


def rotation(table, start, end, depths, rng):
    return ring(start + (end - start) * progress(depths))


def cross_fade(table, start, end, depths, rng):
    weight = progress(depths)[:, None]
    return (1 - weight) * ring(start) + weight * ring(end)


def jump(table, start, end, depths, rng):
    return ring(np.where(depths >= 10, end, start))


def staggered_jumps(table, start, end, depths, rng):
    return ring(np.where(depths >= 6 + rng.integers(8, size=start.shape), end, start))


def standing_still(table, start, end, depths, rng):
    return ring(start + 0 * depths)


def noise(table, start, end, depths, rng):
    return rng.standard_normal((len(table), len(depths), WIDTH))
