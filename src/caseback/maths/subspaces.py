"""Directions that tell sources from targets, most telling first. Each result is [width, direction].

`sources` and `targets` are states [sample, width]. `kinds` [sample] numbers the kinds of pair from 0: pairs
of one kind have the same answers. There are never more directions than kinds.
"""

import numpy as np

_RIDGE = 1.0  # times the states' mean squared distance from their centre


def principal(rows: np.ndarray) -> np.ndarray:
    """Orthonormal directions of `rows` [sample, width], uncentred, by how much lies along each."""
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[sizes > 1e-6 * sizes[0]].T


def by_means(sources: np.ndarray, targets: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The difference of means within each kind, and then the directions that those differences share."""
    members = np.eye(kinds.max() + 1)[kinds]
    return principal(members.T @ (sources - targets) / np.sqrt(members.sum(0))[:, None])


def by_probe(sources: np.ndarray, targets: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The weights of a ridge probe that reads 1 for a kind's sources and −1 for its targets, orthonormal.

    They are ordered as in reduced-rank regression: by how much of the probe's output each one gives.
    """
    members = np.eye(kinds.max() + 1)[kinds]
    states, labels = np.vstack([sources, targets]), np.vstack([members, -members])
    centred = states - states.mean(0)
    gram = centred @ centred.T
    weights = centred.T @ np.linalg.solve(gram + _RIDGE * gram.diagonal().mean() * np.eye(len(gram)), labels)
    return np.linalg.qr(weights @ principal(centred @ weights)).Q
