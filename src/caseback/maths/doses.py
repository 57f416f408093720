"""Responses to doses of a direction, and the directions that serve as its controls."""

import numpy as np


def slopes(responses: np.ndarray, doses: np.ndarray) -> np.ndarray:
    """[...]: the rise of `responses` [..., dose] for each unit, from the least of `doses` to the greatest."""
    return (responses[..., doses.argmax()] - responses[..., doses.argmin()]) / np.ptp(doses)


def shuffled_directions(
    states: np.ndarray, positive: int, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """[draw, width]: differences of means, with `positive` of `states` [item, width] drawn as one side."""
    sides = np.where(np.arange(len(states)) < positive, 1 / positive, -1 / (len(states) - positive))
    return rng.permuted(np.tile(sides, (draws, 1)), axis=1) @ states
