"""The randomness of a simulated model. Every array has mean 0 and, but for SPREADS, variance 1."""

import numpy as np
from scipy import signal, special

WIDTH = 64
SPREADS = np.arange(1, WIDTH + 1) ** -0.25  # of a state's directions: a few are much longer than the rest
DEPTH_CORRELATION = 0.9  # between a state and the next
ENTITY_CORRELATION = 0.7  # between two trials of one entity
TOKEN_SHARE = 0.5  # of a word's variance that its shared token gives


def mixed(effect: np.ndarray, rest: np.ndarray, share: float) -> np.ndarray:
    """The sum of two arrays of variance 1, with `share` of its variance from `effect`."""
    return np.sqrt(share) * effect + np.sqrt(1 - share) * rest


def trials(rng: np.random.Generator, count: int, *shape: int) -> np.ndarray:
    """[trial, *shape], in which the trials are alike."""
    return mixed(rng.normal(size=shape), rng.normal(size=(count, *shape)), ENTITY_CORRELATION)


def through_depth(values: np.ndarray, axis: int) -> np.ndarray:
    """Independent `values`, with each depth made to carry over from the one before."""
    fresh = np.sqrt(1 - DEPTH_CORRELATION**2)
    start = np.take(values, [0], axis) * (1 - fresh)
    return signal.lfilter([fresh], [1, -DEPTH_CORRELATION], values, axis, zi=start)[0]


def states(
    rng: np.random.Generator, templates: int, words: int, depths: int = 1, tokens: np.ndarray | None = None
) -> np.ndarray:
    """[template, word, depth, width]. Words with the same entry in `tokens` [word] share a token."""
    values = trials(rng, templates, words, depths, WIDTH)
    if tokens is not None:
        values = mixed(rng.normal(size=(words, depths, WIDTH))[tokens], values, TOKEN_SHARE)
    return through_depth(values, axis=2) * SPREADS


def embedded(rng: np.random.Generator, layout: np.ndarray) -> np.ndarray:
    """[word, 1, width]: `layout` [word, axis] along random directions, with as much variance as `states`."""
    axes = np.linalg.qr(rng.normal(size=(WIDTH, layout.shape[1])))[0]
    centred = layout - layout.mean(0)
    return (centred @ axes.T * np.sqrt(np.square(SPREADS).sum() / centred.var(0).sum()))[:, None]


def ring(count: int) -> np.ndarray:
    """[value, 2]: `count` points evenly round the unit circle."""
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles)])


def skewed(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Exponential, with a skewness of 2. The most seen in gpt2's losses and recoveries was 1.6."""
    return rng.exponential(size=shape) - 1


def successes(rng: np.random.Generator, rate: float, count: int, entities: int) -> np.ndarray:
    """[trial, entity]: true at this `rate`, and mostly for the same entities."""
    return trials(rng, count, entities) < special.ndtri(rate)
