"""A linear classifier, judged on folds that it was not fitted to."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

# A coordinate that varies by less than this share of the points' size holds only float32's rounding, which
# standardising would blow up into a signal.
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Classifier:
    """A point's class is the one with the highest `point @ weights + bias`."""

    weights: np.ndarray  # [width, class]
    bias: np.ndarray  # [class]

    def predict(self, points: np.ndarray) -> np.ndarray:
        """[item]: the class of each of `points` [item, width]."""
        return (points @ self.weights + self.bias).argmax(-1)


def fit_classifier(points: np.ndarray, labels: np.ndarray, classes: int, ridge: float) -> Classifier:
    """Ridge regression from standardised `points` [item, width] to one-hot `labels` [item].

    Each class carries the same weight, however few its items. The penalty is `ridge` times the width.
    """
    count, width = points.shape
    points, sizes = points.astype(np.float64), np.bincount(labels, minlength=classes)
    shares = 1 / (sizes[labels] * np.count_nonzero(sizes))
    centre, spread = shares @ points, points.std(0)
    varies = spread > _ROUNDING * np.sqrt(np.square(points).mean())
    if not varies.any():
        return Classifier(np.zeros((width, classes)), sizes / count)
    scales = np.divide(1, spread, out=np.zeros(width), where=varies)
    members, roots = np.eye(classes)[labels], np.sqrt(count * shares)[:, None]
    inputs, targets = roots * (points - centre) * scales, roots * (members - shares @ members)
    weights = scales[:, None] * _ridge_solution(inputs, targets, ridge * width)
    return Classifier(weights, shares @ members - centre @ weights)


def _ridge_solution(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """[width, target]. The two forms are equal, and the one with the smaller matrix is solved."""
    count, width = inputs.shape
    if count < width:
        return inputs.T @ linalg.solve(inputs @ inputs.T + penalty * np.eye(count), targets, assume_a="pos")
    return linalg.solve(inputs.T @ inputs + penalty * np.eye(width), inputs.T @ targets, assume_a="pos")


def held_out_classes(points: np.ndarray, labels: np.ndarray, folds: np.ndarray, ridge: float) -> np.ndarray:
    """[item]: the class given to each of `points` [item, width] by a classifier that never saw its fold."""
    predicted = np.empty_like(labels)
    for fold in np.unique(folds):
        out = folds == fold
        classifier = fit_classifier(points[~out], labels[~out], labels.max() + 1, ridge)
        predicted[out] = classifier.predict(points[out])
    return predicted


def chance_of_so_few(guesses: np.ndarray, labels: np.ndarray, independent: int) -> float:
    """The probability of no more right `guesses` [item], had they nothing to do with the `labels` [item].

    It is binomial, over as many items as are `independent`.
    """
    chance = np.mean(np.bincount(labels)[guesses]) / len(labels)
    right = independent * np.mean(guesses == labels)
    return float(special.betainc(independent - right, right + 1, 1 - chance)) if right < independent else 1.0


def dealt_folds(labels: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """[item]: one of `count` folds. A group stays whole, and each class is spread as evenly as that allows.

    `labels` and `groups` [item] count from 0.
    """
    shares = np.zeros((groups.max() + 1, labels.max() + 1))  # of each class, in each group
    np.add.at(shares, (groups, labels), 1 / np.bincount(labels)[labels])
    held, fold_of = np.zeros((count, shares.shape[1])), np.empty(len(shares), dtype=int)
    # The largest groups go first, while there is still room to even them out.
    for group in sorted(rng.permutation(len(shares)), key=lambda group: -shares[group].max()):
        crowding, filled = held @ shares[group], held.sum(1)
        fold_of[group] = np.lexsort((filled, crowding))[0]
        held[fold_of[group]] += shares[group]
    return fold_of[groups]


def shuffled_labels(labels: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[item]. If each group has one label, whole groups trade labels, so that chance varies as it should.

    If every group has several, as pairs do, labels are shuffled within each group.
    """
    of_group = np.empty(groups.max() + 1, dtype=int)
    of_group[groups] = labels
    if np.array_equal(of_group[groups], labels):
        return rng.permutation(of_group)[groups]
    if len(np.unique(groups[of_group[groups] != labels])) < len(np.unique(groups)):
        return rng.permutation(labels)
    shuffled = np.empty_like(labels)
    shuffled[np.argsort(groups, kind="stable")] = labels[np.lexsort((rng.random(len(labels)), groups))]
    return shuffled
