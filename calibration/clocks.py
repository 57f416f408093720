"""Simulated prompts on a clock face, measured as in turns, halfsteps and languages."""

import numpy as np
import pandas as pd
from scipy import special

from calibration import noise
from caseback.claims.findings import Measurement
from caseback.maths import between, circles, clusters, nulls, turning
from caseback.studies.halfsteps import analyse as halfsteps

RING_SHARE = 0.5  # of the variance of the English values, about what trained models have


def starts_of(templates: int, count: int) -> np.ndarray:
    """[prompt]: the start value of each prompt, template by template."""
    return np.tile(np.arange(count), templates)


def wordings_of(templates: int, count: int) -> np.ndarray:
    """[prompt]: the wording of each, when every template has its own."""
    return np.repeat(np.arange(templates), count)


def landing(
    rng: np.random.Generator, effect: float, count: int, templates: int, stays: float = 0
) -> Measurement:
    """`effect` is the share of the variance in the plane that points at the result; `stays`, at the start."""
    stated, starts = circles.ideal_angles(count), starts_of(templates, count)
    scatter = noise.trials(rng, templates, count, 2) @ [1, 1j] / np.sqrt(2)
    unturned = noise.mixed(np.exp(1j * stated), scatter, stays)
    points = noise.mixed(np.exp(1j * np.roll(stated, -1)), unturned, effect)
    landed = turning.nearest(np.angle(points - points.mean(1, keepdims=True)).ravel(), stated)
    return Measurement(
        {"landed": clusters.share(landed == (starts + 1) % count, wordings_of(templates, count))},
        {"relabelings": turning.landing_control(landed, starts, 1, count, rng)},
    )


def half_steps(
    rng: np.random.Generator, effect: float, count: int, templates: int, snaps: bool = False
) -> Measurement:
    """Half steps spread evenly between their neighbours, narrowed by `effect`; or they snap to either."""
    even = special.ndtr(noise.trials(rng, count, templates).T)
    offsets = 0.5 + ((even.round() if snaps else even) - 0.5) * (1 - effect)
    steps = np.arange(count) + np.stack(np.broadcast_arrays(0, offsets, 1))
    points = np.exp(2j * np.pi * steps / count)
    places = between.places(*(np.angle(side - side.mean(1, keepdims=True)).ravel() for side in points))
    counted = pd.DataFrame({"format": wordings_of(templates, count), "synonym": 0, "place": places})
    return halfsteps.measure(counted.assign(shift=1.5), count, rng)


def language(
    rng: np.random.Generator, effect: float, cognates: bool = False, own_ring: bool = False
) -> Measurement:
    """Weekdays in a second language, of whose variance `effect` is the English ring.

    With `cognates` each shares a token with its English word, in the twin too. With `own_ring` the model
    has a ring for them as well, in a plane that has nothing to do with the English one.
    """
    count, templates, seed = 7, 20, rng.integers(2**32)
    starts = starts_of(templates, count)

    def landed(trained: bool) -> np.ndarray:
        tokens = np.tile(np.arange(count), 2) if cognates else None
        english, other = np.split(noise.states(rng, templates, 2 * count, tokens=tokens), 2, axis=1)
        if trained:
            ring, second = (noise.embedded(rng, noise.ring(count)) for _ in range(2))
            other = noise.mixed(ring, noise.mixed(second, other, RING_SHARE * own_ring), effect)
            english = noise.mixed(ring, english, RING_SHARE * (not cognates))
        means, centred = english.mean(0)[:, 0], other - other.mean(1, keepdims=True)
        points = circles.points_on_face(means, centred.reshape(len(starts), -1))
        return turning.nearest(np.angle(points), circles.fitted_angles(means))

    sides = landed(True), landed(False)
    model, twin = (
        turning.landing_scores(landed, starts, 0, count, np.random.default_rng(seed)) for landed in sides
    )
    return Measurement(
        {"landed": clusters.share(sides[0] == starts, wordings_of(templates, count))},
        {"relabelings": nulls.against_relabelings(model), "twin": nulls.against_twin(model, twin)},
    )
