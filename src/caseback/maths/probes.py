"""Linear read-outs, each scored on items that it was not fitted to and refitted for every relabeling."""

import numpy as np


def held_out_predictions(
    fitted: np.ndarray, shown: np.ndarray, folds: np.ndarray, targets: np.ndarray, ridge: float
) -> np.ndarray:
    """[relabeling, item]: ridge regression on `fitted`, less an item's whole fold, read on its `shown` point.

    The points are [item, width], `folds` [item] and `targets` [relabeling, item]. The penalty is `ridge`
    times the points' mean squared norm. Predictions are linear in the targets, so one solve refits them all.
    """
    weights = np.zeros((len(fitted), len(fitted)))
    penalty = ridge * fitted.var(0).sum()
    for fold in np.unique(folds):
        out = folds == fold
        centre = fitted[~out].mean(0)
        known = fitted[~out] - centre
        solved = np.linalg.solve(
            known @ known.T + penalty * np.eye(len(known)), known @ (shown[out] - centre).T
        )
        weights[np.ix_(out, ~out)] = (solved - solved.mean(0)).T + 1 / len(known)
    return targets @ weights.T


def r_squared(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[...]: R² of `predictions` [..., item]. It is below 0 where the targets' mean would do better."""
    return 1 - np.square(predictions - targets).mean(-1) / targets.var(-1)


def left_out_guesses(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[relabeling, item]: the class along whose direction each of `points` [item, width] lies most.

    `labels` [relabeling, item] count from 0, with two or more items in each class. A class's direction is its
    mean less that of the rest, and points are taken from the mean of all. The item is left out of every mean.
    """
    centred = points - points.mean(0)
    gram = centred @ centred.T
    squared_norms = gram.diagonal()[:, None]
    guesses = []
    for row in labels:
        member = np.eye(row.max() + 1)[row]
        sizes = member.sum(0)
        along = gram @ member / sizes
        lengths = (member * along).sum(0) / sizes
        # Without item x, the direction of a class with mean m is a·m + b·x.
        a = sizes / (sizes - member)
        b = 1 / (len(row) - 1) - member / (sizes - member)
        guesses.append(
            _best(a * along + b * squared_norms, a**2 * lengths + 2 * a * b * along + b**2 * squared_norms)
        )
    return np.array(guesses)


def unseen_guesses(points: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """[relabeling, unseen item]: the class along whose direction each of `unseen` [item, width] lies most.

    The directions and the origin come from all of `points` [item, width], with `labels` [relabeling, item].
    """
    centre = points.mean(0)
    gram, crossed = (points - centre) @ (points - centre).T, (unseen - centre) @ (points - centre).T
    members = (np.eye(row.max() + 1)[row] for row in labels)
    return np.array([_best(crossed @ member, (member * (gram @ member)).sum(0)) for member in members])


def _best(products: np.ndarray, squared_lengths: np.ndarray) -> np.ndarray:
    # The floor keeps a direction of no length from turning its rounding error into a score.
    floor = 1e-12 * squared_lengths.max() + np.finfo(float).tiny
    return (products / np.sqrt(np.maximum(squared_lengths, floor))).argmax(-1)
