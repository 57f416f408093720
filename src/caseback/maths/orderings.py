"""Whether items lie in their order. `orders` [relabeling, item] gives each item's place, from 0."""

import numpy as np
from scipy import stats


def ring_scores(plane: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """[relabeling]: 1 if the centred points `plane` [item, 2] go evenly round in that order, either way."""
    found = np.exp(1j * np.arctan2(plane[:, 1], plane[:, 0]))
    ideal = np.exp(2j * np.pi * np.arange(len(plane)) / len(plane))[orders]
    return np.maximum(np.abs(ideal @ found), np.abs(ideal.conj() @ found)) / len(plane)


def line_scores(places: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """[relabeling]: the size of the rank correlation of `places` [item] with that order."""
    middle = (len(places) - 1) / 2
    found, ideal = stats.rankdata(places) - 1 - middle, orders - middle
    return np.abs(ideal @ found) / (np.linalg.norm(ideal[0]) * np.linalg.norm(found) or 1)


def period_shares(points: np.ndarray, without: int | None = None) -> np.ndarray:
    """[cycles]: the share of the variance about a straight line that repeats 1, 2, ... times over the items.

    `points` is [item, width]. With `without`, the mean of each remainder modulo it is removed too; that
    zeroes the periods which divide it. The shares still refer to the whole, so the two can be compared.
    """
    steps = np.arange(len(points))
    line = np.vander(steps, 2)
    rest = points - line @ np.linalg.lstsq(line, points)[0]
    total = len(points) * np.square(rest).sum()
    if without:
        rest = rest - np.stack([rest[start::without].mean(0) for start in range(without)])[steps % without]
    power = np.square(np.abs(np.fft.rfft(rest, axis=0))).sum(1)
    power[1 : (len(points) + 1) // 2] *= 2  # Each of these stands for a negative frequency too.
    return power[1:] / total
