"""Worlds for `manifolds`: orders planted in the states of its own sets, beside what the tokens give."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from calibration import noise, running
from calibration.known import World
from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.manifolds import design

DEPTHS = 3
RINGS, LINES = ("months", "weekdays"), ("letters", "temperature", "size", "life_stages")
EVERY = *RINGS, *LINES, design.NUMBERS
ORDERED = 0.8  # of the variance of a set that has an order
ENDINGS = np.array([0, 0, *range(2, 8), 8, 8, 8, 8])  # "uary" and "ber"


def _layout(name: str, count: int) -> np.ndarray:
    """[word, axis]. Scales of words bend, so that their two extremes meet along the first component."""
    line = np.linspace(-1, 1, count)
    if name in ("temperature", "size"):
        return np.column_stack([line, 2.5 * line**2])
    return noise.ring(count) if name in RINGS else line[:, None]


def _captured(setup: Setup, ordered: Collection[str]) -> xr.Dataset:
    """The months share endings, and the numbers digits. Carriers differ in how far they blur an order."""
    rng, parts = setup.rng(f"world {setup.role}"), []
    for name, entry in design.budgeted(setup).items():
        carriers, count = len(entry.carriers), len(entry.words)
        pieces = np.column_stack([ENDINGS if name == "months" else np.arange(count)])
        if name == design.NUMBERS:
            pieces = np.column_stack(np.divmod(np.arange(count), design.BASE))
        states = sum(noise.states(rng, carriers, count, DEPTHS, tokens) for tokens in pieces.T)
        states = states / np.sqrt(pieces.shape[1])
        if name in ordered:
            blurred = states * rng.lognormal(0, 0.2, (carriers, 1, 1, 1))
            states = noise.mixed(noise.embedded(rng, _layout(name, count)), blurred, ORDERED)
        parts += [design.stored(name, states), design.spelt(name, np.tile(pieces, (carriers, 1, 1)))]
    return xr.merge(parts)


def planted(ordered: Collection[str], seed: int) -> dict[str, Finding]:
    """The findings of a quick run, where the model has an order for these sets, and its twin for none."""
    plan = running.quick_plan("manifolds", seed)
    setup = Setup(plan.studies["manifolds"])
    held = {
        "manifolds": _captured(setup, ordered),
        "manifolds.twin": _captured(replace(setup, role="twin"), ()),
    }
    return running.analysed("manifolds", plan, held)


def real(model: str, seed: int) -> dict[str, Finding]:
    """The rings and the numbers of a real model."""
    plan = running.quick_plan("manifolds", seed, {"manifolds": {"sets": dict.fromkeys(LINES, False)}})
    return running.ran(running.real_model(model), plan)


WORLDS = [
    World(
        "mechanism",
        "rings and lines beside shared tokens, with two lines outside the first component",
        partial(planted, EVERY),
        {f"manifolds.{name}": "supported" for name in EVERY},
    ),
    World(
        "impostor",
        "nothing but shared endings and digits",
        partial(planted, ()),
        {f"manifolds.{name}": "not supported" for name in EVERY},
    ),
    World(
        "source",
        "an order for the calendar, the letters and the numbers, and none for temperatures",
        partial(planted, (*RINGS, "letters", design.NUMBERS)),
        {f"manifolds.{name}": "supported" for name in (*RINGS, "letters", design.NUMBERS)}
        | {"manifolds.temperature": "not supported"},
    ),
    *(
        World(
            "textbook",
            f"the calendar and the numbers in {model.partition('/')[2]}",
            partial(real, model),
            {f"manifolds.{name}": "supported" for name in (*RINGS, design.NUMBERS)},
            runs=3,
            slow=True,
        )
        for model in ("openai-community/gpt2", "EleutherAI/pythia-160m")
    ),
]
