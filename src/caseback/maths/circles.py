"""Circles in the states of a cycle's values. `means` is [value, width], in the cycle's order.

Angles are radians, and grow with the value; figures draw them clockwise from the top.
"""

import numpy as np
from scipy.spatial.distance import pdist

from caseback.maths.nulls import Control


def ideal_angles(count: int) -> np.ndarray:
    """[value]: `count` angles, evenly spaced from 0."""
    return 2 * np.pi * np.arange(count) / count


def wrap(angles: np.ndarray) -> np.ndarray:
    """The same angles, of any shape, within [−π, π)."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def circular_mean(angles: np.ndarray) -> np.ndarray:
    """[...]: the mean direction of `angles` [..., item], from −π to π."""
    return np.angle(np.exp(1j * angles).mean(-1))


def has_variance(means: np.ndarray, scale: float) -> bool:
    """Whether the means differ by more than the float32 rounding of states whose norm is `scale`."""
    return bool(np.linalg.norm(means - means.mean(0), axis=1).max() > 1e-5 * scale)


def plane(means: np.ndarray) -> np.ndarray:
    """[..., width, 2]: the first Fourier harmonic of the means, which may be [..., value, width]."""
    count = means.shape[-2]
    return 2 / count * (means - means.mean(-2, keepdims=True)).swapaxes(-1, -2) @ _harmonic(count)


def harmonics(means: np.ndarray) -> np.ndarray:
    """[width, harmonic, 2]: every Fourier plane of the means, from the first. Together they are the span.

    With an even count of values the last has no sine, and so is a line.
    """
    count = len(means)
    waves = [_harmonic(count)[np.arange(count) * harmonic % count] for harmonic in range(1, count // 2 + 1)]
    return 2 / count * np.einsum("vw,hvk->whk", means - means.mean(0), waves)


def points_in(basis: np.ndarray, centred: np.ndarray) -> np.ndarray:
    """[...]: the coordinates of `centred` [..., width] in `basis` [width, 2], as complex numbers."""
    # Values on a line make a flat plane, whose second direction is float32 noise.
    return centred @ np.linalg.pinv(basis, rtol=1e-5).T @ np.array([1, 1j])


def angles_in(basis: np.ndarray, centred: np.ndarray) -> np.ndarray:
    """[...]: the angles of `centred` [..., width] in the plane `basis` [width, 2]."""
    return np.angle(points_in(basis, centred))


def points_on_face(means: np.ndarray, centred: np.ndarray) -> np.ndarray:
    """[...]: `centred` [..., width] as complex points in the plane of the means.

    The plane is turned so that the means' angles match the ideal ones on average.
    """
    basis = plane(means)
    offset = circular_mean(angles_in(basis, means - means.mean(0)) - ideal_angles(len(means)))
    return points_in(basis, centred) * np.exp(-1j * offset)


def shares(means: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """[order]: the first harmonic's share of the means' variance, for each of `orders` [order, value]."""
    centred = means - means.mean(0)
    gram = centred @ centred.T
    waves = _harmonic(len(means))[orders]
    return 2 * np.einsum("oik,ij,ojk->o", waves, gram, waves, optimize=True) / (len(means) * np.trace(gram))


def fitted_angles(means: np.ndarray) -> np.ndarray:
    """[value]: the means' angles on their own face, from 0 to 2π. Noise fits too, so they are no evidence."""
    return np.angle(points_on_face(means, means - means.mean(0))) % (2 * np.pi)


def held_out_angles(means: np.ndarray) -> np.ndarray:
    """[value]: each value's angle, from 0 to 2π, on a circle fitted to the others alone."""
    design = np.column_stack([np.ones(len(means)), _harmonic(len(means))])
    angles = []
    for left_out, mean in enumerate(means):
        fit = np.linalg.pinv(np.delete(design, left_out, 0)) @ np.delete(means, left_out, 0)
        angles.append(angles_in(fit[1:].T, mean - fit[0]))
    return np.array(angles) % (2 * np.pi)


def is_ring(points: np.ndarray) -> bool:
    """Whether distances between `points` [value, width] follow steps round the cycle better than along it.

    A straight line has a high share too, and this tells the two apart.
    """
    distances = pdist(points)
    along = pdist(np.arange(len(points))[:, None])
    around = np.minimum(along, len(points) - along)
    if np.ptp(distances) == 0 or np.ptp(around) == 0:
        return False
    return bool(np.corrcoef(distances, around)[0, 1] > np.corrcoef(distances, along)[0, 1])


def against_any_plane(spans: np.ndarray, values: np.ndarray) -> Control:
    """Whether the ring of some states lies in the first harmonic of a face, more than chance would put it.

    `spans` [state, axis] are on the face's orthonormal axes, one for each value, and `values` [state] says
    which each state holds. The ring of an unrelated plane falls alike on every harmonic, either way round, so
    the first one's share of it follows a beta distribution.
    """
    count = spans.shape[1]
    waves = np.exp(-1j * ideal_angles(count))[values]
    powers = np.abs(np.fft.ifft((waves - waves.mean()) @ spans)[1:]) ** 2
    share = powers[0] / max(powers.sum(), 1e-30)
    return Control(1 / (count - 1), float((1 - share) ** (count - 2)))


def another_ring(count: int, rng: np.random.Generator) -> np.ndarray:
    """[value]: a random order that is not the true ring, turned or reversed. Three values have no other."""
    while True:
        order = rng.permutation(count)
        if count <= 3 or not np.isin(np.diff(order) % count, (1, count - 1)).all():
            return order


def _harmonic(count: int) -> np.ndarray:
    return np.column_stack([np.cos(ideal_angles(count)), np.sin(ideal_angles(count))])
