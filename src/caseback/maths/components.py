"""Principal components, which are fitted without labels."""

import numpy as np
from scipy.linalg import orthogonal_procrustes

ROUNDING = 1e-5  # of a float32 state, as a share of its norm


def coordinates(fitted: np.ndarray, points: np.ndarray, scale: float) -> np.ndarray:
    """`points` [..., width] along every principal component of the centred `fitted` [item, width].

    Largest first: [..., min(item − 1, width)]. A component that is only the rounding of states whose norm is
    `scale` gives zeros. Any linear read-out that is learnt from `fitted` sees no more than these coordinates.
    """
    fitted = fitted.astype(np.float64)
    # Items are far fewer than dimensions, so their Gram matrix is much quicker to decompose than they are.
    squares, mixtures = np.linalg.eigh(fitted @ fitted.T)
    real = squares / len(fitted) > (ROUNDING * scale) ** 2
    axes = (
        fitted.T @ mixtures / np.sqrt(np.where(real, squares, np.inf))
    )  # [width, component], smallest first
    return points @ axes[:, ::-1][:, : min(len(fitted) - 1, fitted.shape[1])]


def steadied(planes: np.ndarray, turn: bool) -> np.ndarray:
    """For drawing: each of `planes` [level, item, 2] mirrored to match the one before.

    The sign of a component is arbitrary, and would make a figure jump. With `turn`, it is rotated too.
    """
    steady: list[np.ndarray] = []
    for points in planes:
        if steady and turn:
            rotation, _ = orthogonal_procrustes(points, steady[-1])
            points = points @ rotation
        elif steady:
            points = points * np.where((points * steady[-1]).sum(0) < 0, -1, 1)
        steady.append(points)
    return np.array(steady)
