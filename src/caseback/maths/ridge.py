"""Ridge regression on samples that arrive a few at a time."""

import numpy as np
from scipy import linalg


class RidgeFitter:
    """Keeps the sums from which an affine map is solved. Its memory does not grow with the samples.

    Sums are in float64 and about the first batch's mean, since a few coordinates can dwarf the others.
    """

    def __init__(self, width: int) -> None:
        self.count = 0
        self._origin, self._input_sum, self._target_sum = np.zeros((3, width))
        self._gram, self._cross = np.zeros((2, width, width))

    def add(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        """Count a batch of `inputs` and their `targets`, each [sample, width]."""
        if not self.count:
            self._origin = inputs.mean(0, dtype=np.float64)
        shifted = inputs - self._origin
        self._gram += shifted.T @ shifted
        self._cross += shifted.T @ targets
        self._input_sum += shifted.sum(0)
        self._target_sum += targets.sum(0, dtype=np.float64)
        self.count += len(inputs)

    def solve(self, ridge: float) -> np.ndarray:
        """[width + 1, width]: the weights, and then a row for the bias, which is not penalised.

        The penalty is `ridge` times the width, on inputs that are scaled to unit variance.
        """
        mean, target_mean = self._input_sum / self.count, self._target_sum / self.count
        gram = self._gram - self.count * np.outer(mean, mean)
        cross = self._cross - self.count * np.outer(mean, target_mean)
        spread = np.sqrt(gram.diagonal().clip(0) / self.count)
        scales = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)[:, None]
        penalised = scales * gram * scales.T + ridge * len(mean) * np.eye(len(mean))
        weights = scales * linalg.solve(penalised, scales * cross, assume_a="pos")
        return np.vstack([weights, target_mean - (self._origin + mean) @ weights])
