"""A shifted state as a blend: some of the start's own state, and some of a place further round the cycle.

A face is fitted where the start is also the answer, so a value's mean holds a code for each. A state that
keeps the one and moves the other then lies between two values, and its bare angle reads as part of a step.
The two parts are told apart by fitting every harmonic of the means, and not the first alone.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

MOST_KEPT = 0.75  # of a blend. Beyond this only a trace is left, which must not be magnified.
_GRAIN = 50  # places that are tried in each step
# Means that have only a first harmonic fit a blend at any place. The one whose weights sum to 1 is then taken.
_TIE = 0.03


class Blend(NamedTuple):
    """Each is [depth] for one template, or [row, depth] for the prompts of several."""

    kept: np.ndarray  # the start's weight, beside a part that may lie anywhere
    steps: np.ndarray  # how far past the start that part lies, from 0 to the count of values
    start: np.ndarray  # the weights in the best mixture of the start and the right result
    result: np.ndarray
    mixture: np.ndarray  # the share of the variance within the span that this mixture explains
    rotation: np.ndarray  # the same, for the best rotation of every harmonic by one number of steps


def fitted(
    states: np.ndarray, means: np.ndarray, starts: np.ndarray, shift: float, wraps: np.ndarray
) -> tuple[Blend, np.ndarray]:
    """The blend of one template, and the offset [depth, axis] that its wording adds to every state.

    `states` [prompt, depth, axis] and `means` [depth, value, axis] are in one orthonormal basis, in which the
    means have a mean square of 1. `wraps` [prompt] says which pass the end of the cycle. On a number line
    those lie a whole cycle further on, so the offset is taken from the larger side alone.
    """
    count = means.shape[1]
    ahead = means[:, (starts[:, None] + np.arange(count)) % count].swapaxes(
        0, 1
    )  # [prompt, depth, step, axis]
    seen, parts = _less_sides(states, wraps), _less_sides(ahead, wraps)
    overlap = np.einsum("pdsa,pda->ds", parts, seen) / len(starts)
    gram = (parts @ parts.swapaxes(-1, -2)).mean(0)
    total = np.maximum(np.square(seen).sum(-1).mean(0), 1e-12)

    places, depths = _kernels(count), np.arange(len(gram))
    towards, across = overlap @ places.T, gram[:, 0] @ places.T  # [depth, place]
    sizes = np.maximum((places @ gram * places).sum(-1), 1e-12)
    share, place = _best_blend(overlap[:, :1], towards, gram[:, 0, :1], across, sizes)
    weights = (1 - share[:, None]) * places[place] + share[:, None] * places[0]  # [depth, step]
    size = np.maximum(np.einsum("ds,dst,dt->d", weights, gram, weights), 1e-12)
    gain = np.maximum((weights * overlap).sum(-1), 0) / size

    pair = _kernel(np.array([0, shift]), count)
    mixed = (np.linalg.pinv(pair @ gram @ pair.T, rtol=1e-6) @ (overlap @ pair.T)[..., None])[..., 0]
    blend = Blend(
        kept=gain * share * (shift != 0),
        steps=place / _GRAIN,
        start=mixed[depths, 0],
        result=mixed[depths, 1],
        mixture=(mixed * (overlap @ pair.T)).sum(-1) / total,
        rotation=(np.maximum(towards, 0) ** 2 / sizes).max(-1) / total,
    )
    larger = wraps == (wraps.mean() > 0.5)
    expected = np.einsum("ds,dsa->da", gain[:, None] * weights, ahead[larger].mean(0))
    return blend, states[larger].mean(0) - expected


def _best_blend(
    at_start: np.ndarray, towards: np.ndarray, own: np.ndarray, across: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[depth]: the start's share of the best blend, and the index of its other part's place.

    The arguments are [depth, place]: the states' products with the start and with each place, and those of
    the start with itself, of the start with each place, and of each place with itself.
    """
    at_start, towards, own, across, sizes = (part + _TIE for part in (at_start, towards, own, across, sizes))
    first, second = sizes * at_start - across * towards, own * towards - across * at_start
    free = np.divide(first, first + second, out=np.zeros_like(first), where=first + second > 1e-9)
    shares = np.stack([np.zeros_like(free), free.clip(0, MOST_KEPT), np.full_like(free, MOST_KEPT)], 1)
    at_start, towards, own, across, sizes = (
        part[:, None] for part in (at_start, towards, own, across, sizes)
    )
    product = shares * at_start + (1 - shares) * towards
    size = shares**2 * own + 2 * shares * (1 - shares) * across + (1 - shares) ** 2 * sizes
    best = (np.maximum(product, 0) ** 2 / size).reshape(len(free), -1).argmax(-1)
    return shares.reshape(len(free), -1)[np.arange(len(free)), best], best % free.shape[1]


def _less_sides(values: np.ndarray, sides: np.ndarray) -> np.ndarray:
    centred = values.astype(float)
    for side in np.unique(sides):
        centred[sides == side] -= centred[sides == side].mean(0)
    return centred


@cache
def _kernels(count: int) -> np.ndarray:
    return _kernel(np.arange(count * _GRAIN) / _GRAIN, count)


def _kernel(places: np.ndarray, count: int) -> np.ndarray:
    """[place, step]: the weights of whole steps that turn every harmonic by each of `places`."""
    lags = places[:, None] - np.arange(count)
    return np.cos(2 * np.pi * lags[..., None] * np.fft.fftfreq(count)).mean(-1)
