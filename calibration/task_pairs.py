"""Simulated scores of a task's pairs, in groups as a full run of a built-in task has them."""

import numpy as np
import xarray as xr

from calibration import noise, plans

GROUPS = len(plans.planned("trace").stimuli["tasks"]["agreement"]["wordings"]) // 2  # in each half
EACH = plans.planned("trace").settings["pairs"] // GROUPS
TURNS = np.tile(np.arange(GROUPS), EACH)  # As in a run, the groups take turns.
GAP = 4.0  # nats, on average


def alike(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """[pair of one half, *shape], skewed. Most of the variance comes from the pair's group."""
    by_group = noise.skewed(rng, GROUPS, *shape)[TURNS]
    return noise.mixed(by_group, noise.skewed(rng, GROUPS * EACH, *shape), noise.ENTITY_CORRELATION)


def scored(rng: np.random.Generator) -> xr.Dataset:
    """Both halves. Gaps are skewed and scatter by a third of their mean, and the answers are symmetrical."""
    gaps = GAP * (1 + np.concatenate([alike(rng), alike(rng)]) / 3)
    groups = np.concatenate([TURNS, GROUPS + TURNS])
    columns = {"source": gaps / 2, "target": -gaps / 2, "group": groups, "held_out": groups >= GROUPS}
    return xr.Dataset({name: ("pair", values) for name, values in columns.items()} | {"token_ids": False})
