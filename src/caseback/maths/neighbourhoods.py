"""Small sets of vectors that lie close together and apart from the rest."""

import numpy as np
from scipy.cluster import hierarchy

_CROWDED = 5000  # vectors that are clustered: the cost grows with the square
_AT_ONCE = 1000


def tight_sets(vectors: np.ndarray, sizes: range, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of disjoint sets among `vectors` [item, width], the most isolated first.

    A set must be tighter than any neighbourhood is once each coordinate has been shuffled. No order within a
    set is looked at, so a test of its order is not spoilt by the choice.
    """
    if len(vectors) <= sizes.start:
        return []
    units = _units(vectors)
    shuffled = _units(rng.permuted(vectors, axis=0))
    by_chance = _closeness(shuffled[:_AT_ONCE], shuffled, sizes.start - 1).max()
    crowded = np.sort(np.argsort(-_closeness(units, units, sizes.start - 1))[:_CROWDED])
    apart = (1 - units[crowded] @ units[crowded].T)[np.triu_indices(len(crowded), 1)].clip(0)
    _, nodes = hierarchy.to_tree(hierarchy.linkage(apart, "average"), rd=True)
    branches = [
        (branch.dist / parent.dist, branch.pre_order())
        for parent in nodes
        for branch in (parent.left, parent.right)
        if branch and branch.count in sizes and 0 < branch.dist < 1 - by_chance
    ]
    sets: list[np.ndarray] = []
    taken: set[int] = set()
    for _, members in sorted(branches):
        if taken.isdisjoint(members):
            taken.update(members)
            sets.append(crowded[sorted(members)])
    return sets


def _units(vectors: np.ndarray) -> np.ndarray:
    centred = (vectors - vectors.mean(0)).astype(np.float32)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-20)


def _closeness(some: np.ndarray, units: np.ndarray, neighbours: int) -> np.ndarray:
    """[some]: the cosine with each one's furthest of so many `neighbours`, itself apart."""
    rank = len(units) - 1 - neighbours
    batches = np.split(some, range(_AT_ONCE, len(some), _AT_ONCE))
    return np.concatenate([np.partition(batch @ units.T, rank, axis=1)[:, rank].copy() for batch in batches])
