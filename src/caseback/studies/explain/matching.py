"""Sets of heads and neurons that are like a graph's in all but their shares."""

from collections.abc import Sequence

import numpy as np

from caseback.engine.relevance import Unit
from caseback.model.model import Model
from caseback.trials import ALL, Activation, Prompt, Replace, Site, Trial

_NEAREST = {"head": 3, "neuron": 8}  # A stand-in is drawn from so many.

Values = dict[Site, np.ndarray]  # each [position, unit, width]


def values_of(model: Model, prompt: Prompt, units: Sequence[Unit]) -> Values:
    """All the heads or neurons of each block that has one of `units`."""
    sites = list(dict.fromkeys(unit.site.whole for unit in units))
    (read,) = model.run([Trial(prompt, [Activation(site, ALL) for site in sites])])
    return {
        site: held.reshape(len(held), model.network.place(site).units, -1)
        for site, held in zip(sites, read, strict=True)
    }


def stand_ins(
    units: Sequence[Unit], drawn: Sequence[Unit], values: Values, rng: np.random.Generator
) -> list[Unit]:
    """For each of `units`, another of its kind, block and position whose activation is about as large.

    None is among those that are `drawn` in the graph, unless the block has no other. That makes the control
    harder to beat.
    """
    chosen: list[Unit] = []
    for unit in units:
        sizes = np.linalg.norm(values[unit.site.whole][unit.position], axis=-1)
        taken = [other.number for other in (*drawn, *chosen) if other[:3] == unit[:3]]
        nearest = np.argsort(np.abs(sizes - sizes[unit.number]), kind="stable")
        free = nearest[~np.isin(nearest, taken)][: _NEAREST[unit.kind]]
        chosen.append(unit._replace(number=int(rng.choice(free))) if len(free) else unit)
    return chosen


def removed_like(stand_in: Unit, node: Unit, values: Values, positions: slice | None) -> Replace:
    """Move `stand_in` toward zero by as much as `node` is large, at its position or else at `positions`.

    A node is often the largest of its block, and merely zeroing a smaller one would be too easy a control.
    """
    where = stand_in.position if positions is None else positions
    held, wanted = (values[unit.site.whole][where, unit.number] for unit in (stand_in, node))
    way = np.where(held.any(-1, keepdims=True), held, 1)
    way = way / np.linalg.norm(way, axis=-1, keepdims=True)
    return Replace(stand_in.site, where, held - way * np.linalg.norm(wanted, axis=-1, keepdims=True))
