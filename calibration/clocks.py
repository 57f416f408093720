"""Simulated prompts on a clock face, measured as in faces, turns, halfsteps and languages."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from calibration import hands, noise
from caseback.claims.findings import Measurement
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands
from caseback.clocks.judged import Judged
from caseback.clocks.schema import Cycle
from caseback.maths import between, closure, nulls
from caseback.studies.faces import analyse as faces
from caseback.studies.halfsteps import analyse as halfsteps
from caseback.studies.languages import analyse as languages
from caseback.studies.languages.design import TWINS_WORDINGS
from caseback.studies.turns import analyse as turns

RING_SHARE = 0.5  # of the variance of the English values, about what trained models have


def starts_of(templates: int, count: int) -> np.ndarray:
    """[prompt]: the start value of each prompt, template by template."""
    return np.tile(np.arange(count), templates)


def wordings_of(templates: int, count: int) -> np.ndarray:
    """[prompt]: the wording of each, when every template has its own."""
    return np.repeat(np.arange(templates), count)


def face(
    rng: np.random.Generator, effect: float, count: int, tokens: np.ndarray | None = None, arc: float = 0
) -> Measurement:
    """A ring of `count` values with `effect` of the variance, beside an open `arc` that has so much of it.

    The lens knows nothing of the values' order. Here it chooses the depth at which they differ most.
    """
    model, twin = (noise.states(rng, wordings, count, hands.DEPTHS, tokens) for wordings in (6, 2))
    angles = 2 * np.pi * closure.WIDEST_ARC * np.arange(count) / (count - 1)
    model = noise.mixed(noise.embedded(rng, np.column_stack([np.cos(angles), np.sin(angles)])), model, arc)
    means = noise.mixed(noise.embedded(rng, noise.ring(count)), model, effect).mean(0)
    depth, orders = means.var(0).sum(-1).argmax(), nulls.relabelings(count, rng, ring=True)
    return Measurement(*faces.measure(means[:, depth], twin.mean(0)[:, depth], orders, rng))


def landing(
    rng: np.random.Generator, effect: float, count: int, templates: int, stays: float = 0
) -> Measurement:
    """`effect` is the share of the variance in the span that is the result's; `stays`, the start's."""
    english = _english(count)
    stated = english.places.swapaxes(0, 1)
    scatter = noise.through_depth(noise.trials(rng, templates, *stated.shape), axis=2) / np.sqrt(count)
    spans = noise.mixed(np.roll(stated, -1, 0), noise.mixed(stated, scatter, stays), effect)
    turned = Hands.from_spans(english, prompts(templates, count, 1), np.concatenate(spans), _cycle(count))
    return turns.land(Judged(turned, hands.RULE), rng)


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
    count = 7

    def read(trained: bool, templates: int) -> Hands:
        tokens = np.tile(np.arange(count), 2) if cognates else None
        english, other = np.split(noise.states(rng, templates, 2 * count, hands.DEPTHS, tokens), 2, axis=1)
        if trained:
            ring = noise.embedded(rng, noise.ring(count))
            drifting = [noise.embedded(rng, noise.ring(count)) for _ in range(hands.DEPTHS)]
            second = noise.through_depth(np.concatenate(drifting, 1), axis=1)
            other = noise.mixed(ring, noise.mixed(second, other, RING_SHARE * own_ring), effect)
            english = noise.mixed(ring, english, RING_SHARE * (not cognates))
        table, found = prompts(templates, count, 0), Face(prompts(1, count, 0), english.mean(0))
        return Hands.from_spans(found, table, found.spans(np.concatenate(other), table), _cycle(count))

    return languages.measure(Judged(read(True, 8), hands.RULE), read(False, TWINS_WORDINGS), rng)


@cache
def prompts(templates: int, count: int, shift: int) -> pd.DataFrame:
    """A row for each start value in each template, all with this `shift`."""
    columns = {"format": wordings_of(templates, count), "start": starts_of(templates, count), "shift": shift}
    constant = {"cycle": "", "synonym": 0, "draw": 0, "wording": "", "steps": str(shift), "correct": True}
    return pd.DataFrame(columns | constant)


@cache
def _english(count: int) -> Face:
    """A face with RING_SHARE of its variance on the ring."""
    rng = np.random.default_rng(count)
    states = noise.states(rng, 1, count, hands.DEPTHS)[0]
    return Face(prompts(1, count, 0), noise.mixed(noise.embedded(rng, noise.ring(count)), states, RING_SHARE))


def _cycle(count: int) -> Cycle:
    return Cycle.model_construct(values=list(map(str, range(count))))
