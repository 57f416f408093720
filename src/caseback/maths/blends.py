"""A shifted state as a blend: some of the start's own state, and some of a place further round the cycle.

A face is fitted where the start is also the answer, so a value's mean holds a code for each. A state that
keeps the one and moves the other then lies between two values, and its bare angle reads as part of a step.
The two parts are told apart by fitting every harmonic of the means, and not the first alone. The two codes
need not be equally round, so the plane of the face and the rest of the span have weights of their own.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from caseback.maths import circles

MOST_KEPT = 0.75  # of a blend on the face. Beyond this only a trace is left, which is not magnified.
_GRAIN = 50  # places that are tried in each step
# On the face alone, a blend fits at any place. Where the rest of the span does not choose among them, the
# one is taken whose weights sum as they do there or, on a bare ring, to the size of the states.
_TIE = 0.02
_BARE = 0.1  # A ring is bare if the rest of the span has less than this of the means' variance.
_OPPOSITE = 1 / 6  # of a turn. A place so near to half a turn is across the face from the start.
_LEAST_REST = 0.005  # of the means' variance. Much less than this is noise, and is not fitted.


class Blend(NamedTuple):
    """Each is [depth] for one template, or [row, depth] for the prompts of several."""

    kept: np.ndarray  # the start's weight on the face, beside a part that may lie anywhere
    most_kept: np.ndarray  # the same, or more near half a turn, where the face cannot tell
    steps: np.ndarray  # how far past the start that part lies, from 0 to the count of values
    start: np.ndarray  # the weights in the best mixture of the start and the right result, over the span
    result: np.ndarray
    mixture: np.ndarray  # the share of the variance within the span that this mixture explains
    rotation: np.ndarray  # the same, for the best rotation of every harmonic by one number of steps


class _Products(NamedTuple):
    """Mean products, [depth, place], of the states, their start's mean, and that mean moved to each place."""

    seen_start: np.ndarray
    seen_moved: np.ndarray
    start_start: np.ndarray
    start_moved: np.ndarray
    moved_moved: np.ndarray


def fitted(
    states: np.ndarray, means: np.ndarray, starts: np.ndarray, shift: float, first: int, size: np.ndarray
) -> tuple[Blend, np.ndarray]:
    """The blend of one template, and the offset [depth, axis] that its wording adds to every state.

    `states` [prompt, depth, axis] and `means` [depth, value, axis] are in one orthonormal basis, in which the
    means have a mean square of 1. The values are counted from the one at `first`. `size` [depth] is that of
    the whole states, within the span or not, over that of the stated ones.
    """
    count = means.shape[1]
    counted = (np.arange(count) - first) % count
    laps = (counted[starts] + int(np.sign(shift) * np.ceil(abs(shift)))) // count
    seen = _less_sides(states, laps)
    places, ahead = _kernels(count), (starts[:, None] + np.arange(count)) % count
    planes = circles.plane(means)
    on_face = means @ planes @ np.linalg.pinv(planes, rtol=1e-5)
    # Each is [prompt, depth, step past its start, axis].
    face, rest = (part[:, ahead].swapaxes(0, 1) for part in (on_face, means - on_face))
    of_face, of_rest = (_sums(seen, _less_sides(part, laps)) for part in (face, rest))

    damped = _products(of_rest[0], of_rest[1] + _LEAST_REST * np.eye(count), places)
    rest_fit, *rest_weights = _best_weights(damped, most_kept=1)
    in_rest = np.trace(of_rest[1], axis1=1, axis2=2)[:, None] / count
    gain = np.where(in_rest > _BARE, sum(rest_weights), size[:, None])
    tied = _products(of_face[0], of_face[1] + _TIE, places)
    tied = tied._replace(seen_start=tied.seen_start + _TIE * gain, seen_moved=tied.seen_moved + _TIE * gain)
    face_fit, *face_weights = _best_weights(tied, MOST_KEPT)
    place = (rest_fit + face_fit - _TIE * gain**2).argmax(-1)

    chosen, residuals = (np.arange(len(place)), place), states.astype(float)
    for part, (kept, moved) in ((face, face_weights), (rest, rest_weights)):
        weights = kept[chosen][:, None] * places[0] + moved[chosen][:, None] * places[place]
        residuals -= np.einsum("ds,pdsa->pda", weights, part)
    offset = residuals.mean(0) - laps.mean() * _carry(residuals, laps, means, counted)
    overlap, gram = (first + second for first, second in zip(of_face, of_rest, strict=True))
    compared = _mixture_and_rotation(overlap, gram, shift, np.square(seen).sum(-1).mean(0))
    # On the face, a start and its opposite cancel, so any amount of both fits a state that holds neither.
    # There, no more is set aside than the rest of the span shows to have moved.
    is_opposite = np.abs(place / _GRAIN / count - 0.5) < _OPPOSITE
    has_rest = (in_rest[:, 0] > _BARE) & (count > 4)  # The rest of four values is the same for opposites.
    most = np.where(is_opposite, rest_weights[1][chosen] * has_rest, np.inf)
    on_the_face = face_weights[0][chosen] * (shift != 0)
    return Blend(np.minimum(on_the_face, most), on_the_face, place / _GRAIN, *compared), offset


def _carry(residuals: np.ndarray, laps: np.ndarray, means: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """[depth, axis]: how much further on the prompts lie for each time that they pass the end of the cycle.

    That is a whole cycle along any number line that the means have beside their ring, if the model counts on
    past the end, and nothing if it wraps. Only that one direction is fitted, so a stray prompt moves little.
    """
    angles = circles.ideal_angles(len(counted))
    design = np.column_stack([counted / len(counted), np.ones(len(counted)), np.cos(angles), np.sin(angles)])
    line, apart = np.linalg.pinv(design)[0] @ means, laps - laps.mean()
    along = np.einsum("p,pda,da->d", apart, residuals, line)
    share = along / np.maximum(apart @ apart * np.square(line).sum(-1), 1e-12)
    return share.clip(0, 1)[:, None] * line


def _mixture_and_rotation(
    overlap: np.ndarray, gram: np.ndarray, shift: float, variance: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The last four fields of a `Blend`. Each of the two accounts has two free numbers."""
    count, variance = overlap.shape[-1], np.maximum(variance, 1e-12)
    pair, turned = _kernel(np.array([0, shift]), count), _products(overlap, gram, _kernels(count))
    weights = (np.linalg.pinv(pair @ gram @ pair.T, rtol=1e-6) @ (overlap @ pair.T)[..., None])[..., 0]
    rotation = (np.maximum(turned.seen_moved, 0) ** 2 / np.maximum(turned.moved_moved, 1e-12)).max(-1)
    return *weights.T, (weights * (overlap @ pair.T)).sum(-1) / variance, rotation / variance


def _best_weights(products: _Products, most_kept: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[depth, place]: the variance explained, and the weights on the start and the place, from 0 up."""
    seen_start, seen_moved, start_start, start_moved, moved_moved = products
    kept = moved_moved * seen_start - start_moved * seen_moved
    both = kept + start_start * seen_moved - start_moved * seen_start
    free = np.divide(kept, both, out=np.zeros_like(kept), where=both > 1e-12)
    shares = np.stack([np.zeros_like(free), free.clip(0, most_kept), np.full_like(free, most_kept)])
    overlap = np.maximum(shares * seen_start + (1 - shares) * seen_moved, 0)
    size = shares**2 * start_start + 2 * shares * (1 - shares) * start_moved + (1 - shares) ** 2 * moved_moved
    gains = overlap / np.maximum(size, 1e-9)
    best = (gains * overlap).argmax(0)[None]
    share, gain, overlap = (np.take_along_axis(each, best, 0)[0] for each in (shares, gains, overlap))
    return gain * overlap, gain * share, gain * (1 - share)


def _sums(seen: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean products of the states with the parts [depth, step], and of those [depth, step, step]."""
    return np.einsum("pdsa,pda->ds", parts, seen) / len(seen), (parts @ parts.swapaxes(-1, -2)).mean(0)


def _products(overlap: np.ndarray, gram: np.ndarray, places: np.ndarray) -> _Products:
    moved_moved = np.einsum("dps,ps->dp", places @ gram, places)
    return _Products(overlap[:, :1], overlap @ places.T, gram[:, 0, :1], gram[:, 0] @ places.T, moved_moved)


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
