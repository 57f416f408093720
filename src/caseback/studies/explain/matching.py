"""Sets of heads and neurons that are like a graph's in all but their shares."""

from collections.abc import Mapping, Sequence

import numpy as np

from caseback.engine.relevance import Unit
from caseback.trials import Site

_NEAREST = {"head": 3, "neuron": 8}  # A stand-in is drawn from so many.


def matched(
    units: Sequence[Unit], drawn: Sequence[Unit], sizes: Mapping[Site, np.ndarray], rng: np.random.Generator
) -> list[Unit]:
    """For each of `units`, another of its kind, block and position whose activation is about as large.

    `sizes` are [position, unit]. No stand-in is among those that are `drawn` in the graph, unless the block
    has no other, which makes the control harder to beat.
    """
    chosen: list[Unit] = []
    for unit in units:
        size = sizes[unit.site.whole][unit.position]
        taken = [other.number for other in (*drawn, *chosen) if other[:3] == unit[:3]]
        nearest = np.argsort(np.abs(size - size[unit.number]), kind="stable")
        free = nearest[~np.isin(nearest, taken)][: _NEAREST[unit.kind]]
        chosen.append(unit._replace(number=int(rng.choice(free))) if len(free) else unit)
    return chosen
