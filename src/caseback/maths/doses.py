"""Responses to doses of a direction, and the directions that serve as its controls."""

import numpy as np

PAIRINGS, PAIRED_BELOW = (
    999,
    0.05,
)  # random pairings, and the share of them that may fit as well as a true one


def slopes(responses: np.ndarray, doses: np.ndarray) -> np.ndarray:
    """[...]: the rise of `responses` [..., dose] for each unit, from the least of `doses` to the greatest."""
    return (responses[..., doses.argmax()] - responses[..., doses.argmin()]) / np.ptp(doses)


def shuffled_directions(
    states: np.ndarray, positive: int, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """[draw, width]: differences of means, with `positive` of `states` [item, width] drawn as one side."""
    sides = np.where(np.arange(len(states)) < positive, 1 / positive, -1 / (len(states) - positive))
    return rng.permuted(np.tile(sides, (draws, 1)), axis=1) @ states


def swapped_directions(differences: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """[draw, width]: means of pairs' `differences` [pair, width], with their sides swapped at random."""
    return rng.choice([-1.0, 1.0], (draws, len(differences))) @ differences / len(differences)


def look_paired(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether each of `first` [item, depth, width] is more like its partner in `second` than by chance."""
    if len(first) != len(second):
        return False
    centred = [side - side.mean(0, dtype=np.float64) for side in (first, second)]
    # Every depth has the same say, though states grow along the stack.
    sizes = np.sqrt(np.square(centred).sum((0, 1, 3))).clip(1e-30)[:, None]
    left, right = ((side / sizes).reshape(len(side), -1) for side in centred)
    likeness, items = left @ right.T, np.arange(len(first))
    others = np.random.default_rng(0).permuted(np.tile(items, (PAIRINGS, 1)), axis=1)
    as_good = likeness[items, others].sum(1) >= likeness[items, items].sum() - 1e-9
    return bool(as_good.mean() < PAIRED_BELOW)
