"""Whether items lie in their order. `orders` [relabeling, item] gives each item's place, from 0."""

import numpy as np
from scipy import signal, stats


def ring_scores(plane: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """[relabeling]: 1 if the centred points `plane` [item, 2] go evenly round in that order, either way."""
    found = np.exp(1j * np.arctan2(plane[:, 1], plane[:, 0]))
    ideal = np.exp(2j * np.pi * np.arange(len(plane)) / len(plane))[orders]
    return np.maximum(np.abs(ideal @ found), np.abs(ideal.conj() @ found)) / len(plane)


def line_scores(places: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """[relabeling]: the size of the rank correlation of `places` [item] with that order."""
    middle = (len(places) - 1) / 2
    found, ideal = stats.rankdata(places) - 1 - middle, orders - middle
    if not found.any():  # All the items are in one place.
        return np.zeros(len(orders))
    return np.abs(ideal @ found) / (np.linalg.norm(ideal[0]) * np.linalg.norm(found))


def period_shares(points: np.ndarray, without: int | None = None) -> np.ndarray:
    """[cycles]: the share of the variance about a straight line that repeats 1, 2, ... times over the items.

    `points` is [item, width]. With `without`, the mean of each remainder modulo it is removed too; that
    zeroes the periods which divide it. The shares still refer to the whole, so the two can be compared.
    """
    rest = signal.detrend(points.astype(float), axis=0)
    variance = np.square(rest).sum() / len(points)
    if without:
        means = np.stack([rest[start::without].mean(0) for start in range(without)])
        rest = rest - means[np.arange(len(points)) % without]
    _, power = signal.periodogram(rest, detrend=False, scaling="spectrum", axis=0)
    return power[1:].sum(1) / variance
