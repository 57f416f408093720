"""Simulated recoveries on the facts study's own pairs, which share subjects, measured by its analysis."""

from functools import cache

import numpy as np
import xarray as xr
from scipy import special

from calibration import noise, plans
from caseback.claims.findings import Measurement
from caseback.studies.facts import analyse, design
from caseback.studies.facts.sweeps import Sweeps

BLOCKS, HEADS = 12, 12
SPREAD = 0.2  # of one patch's recovery; gpt2's best head has 0.12
HANDOFF = 8.1  # half of the fact has moved by this block, which puts block 9 close to the plan's level


@cache
def layout(quick: bool) -> xr.Dataset:
    """The study's subjects and pairs, all of them usable."""
    setup = plans.planned("facts", quick)
    table = design.subjects(setup)
    members = design.pairs(table, setup.settings["pairs"])
    return xr.Dataset(
        {name: ("subject", table[name].to_numpy()) for name in ("relation", "name", "held_out")}
        | {
            "members": (("pair", "side"), members),
            "usable": ("pair", np.ones(len(members), dtype=bool)),
            "dissected": ("patch", design.dissected(members, setup.settings["dissected"])),
        },
        {"role": ["subject end", "last"], "head_block": range(BLOCKS), "head": range(HEADS)},
    )


def by_patch(rng: np.random.Generator, members: np.ndarray, *shape: int) -> np.ndarray:
    """[patch, *shape], skewed. Most of it comes from the two subjects of `members` [patch, 2]."""
    subjects = noise.skewed(rng, members.max() + 1, *shape)[members].sum(1) / np.sqrt(2)
    return noise.mixed(subjects, noise.skewed(rng, len(members), *shape), noise.ENTITY_CORRELATION)


def curves(rng: np.random.Generator, members: np.ndarray) -> np.ndarray:
    """[patch, block, role]: the subject's recovery falls as the last token's rises, at each pair's pace."""
    moved = special.expit(1.2 * (np.arange(BLOCKS) - HANDOFF - by_patch(rng, members, 1)))
    return np.stack([1 - moved, moved], axis=-1)


def sweeps(quick: bool, **captured: tuple) -> Sweeps:
    """The study's own analysis of these simulated captures."""
    return Sweeps(layout(quick).assign(captured), plans.planned("facts", quick))


def handoff(rng: np.random.Generator, quick: bool) -> Measurement:
    """The hand-off of simulated curves."""
    return analyse.handoff(
        sweeps(quick, state=(("patch", "block", "role"), curves(rng, layout(quick).members.values)))
    )


def mover(rng: np.random.Generator, effect: float, quick: bool, rest: float = 0) -> Measurement:
    """One head recovers `effect` on average, and every other `rest`."""
    members = layout(quick).members.values
    means = np.full((BLOCKS, HEADS), float(rest))
    means[-1, -1] = effect or rest
    return analyse.mover_head(
        sweeps(
            quick,
            state=(("patch", "block", "role"), curves(rng, members)),
            head_total=(
                ("patch", "head_block", "head"),
                means + SPREAD * by_patch(rng, members, BLOCKS, HEADS),
            ),
        )
    )
