"""States [half, item, depth, width] of items with a known shape, or with none."""

import numpy as np

WIDTH = 48


def states(places: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Items at `places` [item, axis], each off by about `noise` times their spread, in every sentence."""
    places = places - places.mean(0)
    axes = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0][: places.shape[1]]
    own = places @ axes / np.sqrt(np.square(places).sum(1).mean())
    own += noise * rng.normal(size=own.shape) / WIDTH**0.5
    return own[None, :, None] + 0.02 * rng.normal(size=(2, len(own), 3, WIDTH))


def arc(count: int, degrees: float | None = None) -> np.ndarray:
    """Even steps over so many `degrees`, or round a whole ring."""
    angles = np.radians(np.linspace(0, degrees or 360, count, endpoint=degrees is not None))
    return np.c_[np.cos(angles), np.sin(angles)]


def levelled(places: np.ndarray) -> np.ndarray:
    """The same curve, wound through more dimensions so that far items are all about equally unlike."""
    sizes, axes = np.linalg.eigh(np.exp(-np.linalg.norm(places[:, None] - places, axis=-1)))
    return axes * sizes.clip(0) ** 0.5


def with_a_pair(places: np.ndarray, size: float, first: int = -2) -> np.ndarray:
    """The item `first` and the next stand apart together, as a weekend does, by `size` times the spread."""
    apart = np.zeros(len(places))
    apart[[first, first + 1]] = size * np.sqrt(places.var(0).sum())
    return np.c_[places, apart]


def cloud(count: int, rng: np.random.Generator) -> np.ndarray:
    """Gaussian items, from nearly round to nearly flat."""
    return rng.normal(size=(count, WIDTH)) * np.arange(1, WIDTH + 1) ** -rng.uniform(0, 2)


def kinds(count: int, rng: np.random.Generator) -> np.ndarray:
    """Two to four clusters of uneven size."""
    return rng.normal(size=(4, WIDTH))[
        rng.permutation(np.r_[0, 1, rng.integers(rng.integers(2, 5), size=count - 2)])
    ]


def walk(count: int, rng: np.random.Generator) -> np.ndarray:
    """A line that wanders, and so has power at every long period."""
    return rng.normal(size=(count, 8)).cumsum(0)


def helix(values: np.ndarray, period: float) -> np.ndarray:
    """A line, and a circle about it."""
    angles = 2 * np.pi * values / period
    return np.c_[values / values.std(), np.cos(angles), np.sin(angles)]
