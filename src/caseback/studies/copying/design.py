"""The study's budget, and the sets of heads that it ablates."""

import numpy as np
import xarray as xr

from caseback.inputs.checking import Table

RIVALS = 4  # heads for each top head to be drawn from. With fewer, the random sets would be nearly one set.
FEWEST_OUTSIDE = 8  # for each top head. Against fewer, any set would stand out by chance too often.


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    length: int
    choosing: int
    sequences: int
    scored: int
    top_share: float
    top_least: int
    circuit_score: float
    random_sets: int
    window: int
    windows: int
    reference_windows: int
    pattern_length: int
    pattern_cells: int


def head_sets(
    induction: xr.DataArray, previous: xr.DataArray, settings: Settings, rng: np.random.Generator
) -> np.ndarray:
    """[set, member, (block, head)], from scores [block, head]: the top heads, and then the random sets.

    A random set has, for each top head, one from outside the circuit in the same block. Where that block has
    too few, its neighbours are drawn from too. In a very small model, so are the top heads themselves. There
    are no sets if it has too few heads even for that.
    """
    order = np.argsort(-induction.values, axis=None, kind="stable")
    rows, columns = np.unravel_index(order, induction.shape)
    ranked = np.column_stack([induction.block.values[rows], induction["head"].values[columns]])
    count = max(round(settings.top_share * len(ranked)), settings.top_least)
    in_circuit = np.maximum(induction.values, previous.values)[rows, columns] > settings.circuit_score
    top, outside = ranked[:count], ranked[count:][~in_circuit[count:]]
    if len(outside) <= count:
        return np.empty((0, count, 2), dtype=int)
    pool = outside if len(outside) >= FEWEST_OUTSIDE * count else np.vstack([top, outside])
    sets, draws = np.tile(top, (1 + settings.random_sets, 1, 1)), np.arange(settings.random_sets)
    taken = np.zeros((len(draws), len(pool)), dtype=bool)
    for member, block in enumerate(top[:, 0]):
        distances = np.abs(pool[:, 0] - block)
        reach = np.sort(distances)[: RIVALS * (top[:, 0] == block).sum()][-1]
        # All within reach are equally likely. If a set has taken them all, it gets the nearest beyond.
        places = np.maximum(distances, reach) + rng.random(taken.shape)
        drawn = np.where(taken, np.inf, places).argmin(1)
        taken[draws, drawn], sets[1:, member] = True, pool[drawn]
    return sets
