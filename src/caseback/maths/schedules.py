"""How a turn unfolds through depth.

`moves` is complex, [prompt, depth]: its angle is the turn so far, and its size the radius.
"""

from dataclasses import dataclass

import numpy as np

from caseback.maths.turning import fractions, spread, unwrapped

MOST_SPREAD = np.pi / 3  # Beyond this the prompts share no turn, and their median fraction means nothing.
LEAST_SAG = 0.15  # of the radius. A chord nearer to its arc than this is lost in the noise.


@dataclass(frozen=True)
class Schedule:
    """Depths are indices into `moves`. The rest are medians over the prompts that turn."""

    before: int  # the last depth at which the median prompt has hardly turned
    after: int  # the first after it at which it has nearly finished
    own_blocks: float  # the same interval, for each prompt by itself
    stagger: float  # the interquartile range of the depths at which the prompts finish
    bow: float | None  # in mid-turn: 1 on the arc between the two ends, 0 on the chord

    @property
    def manner(self) -> str:
        """How the prompts turn, in words that complete "they ..."."""
        if self.own_blocks < 2:
            return "jump together" if self.stagger <= 1 else "jump one by one"
        if self.bow is None:
            return "move by degrees"
        return "rotate" if self.bow > 0.5 else "cross-fade"


def has_turned(turns: np.ndarray, ideals: np.ndarray | float) -> bool:
    """Whether `turns` [prompt] agree, and have gone half of `ideals` or more. Both are radians."""
    errors = turns - ideals
    return bool(np.median(fractions(turns, ideals)) >= 0.5 and spread(errors) <= MOST_SPREAD)


def halfway(turns: np.ndarray, ideals: np.ndarray) -> int | None:
    """The depth at which `turns` [prompt, depth] pass half their `ideals` [prompt] and stay past it.

    The bare first passage would often be an early depth of noise, whose median fraction is a half too.
    """
    if not has_turned(turns[:, -1], ideals):
        return None
    short = np.flatnonzero(np.median(fractions(turns, ideals[:, None]), axis=0) < 0.5)
    return int(short[-1]) + 1 if len(short) else 0


def schedule(moves: np.ndarray, ideal: float, low: float, high: float) -> Schedule | None:
    """When and how `moves` make the turn `ideal`, in radians. None if there is no turn.

    A turn lasts from the share `low` to the share `high` of what it reaches at the last depth.
    """
    turns = np.angle(moves)
    if not has_turned(turns[:, -1], ideal):
        return None
    made = fractions(turns, ideal)
    before, after = _climb(np.median(made, axis=0), low, high)
    turning = made[:, -1] >= 0.5
    firsts, lasts = np.transpose([_climb(progress, low, high) for progress in made[turning]])
    paths = (
        steps[first : last + 1] for steps, first, last in zip(moves[turning], firsts, lasts, strict=True)
    )
    bows = [bow for path in paths if (bow := _bow(path, ideal)) is not None]
    return Schedule(
        before,
        after,
        own_blocks=float(np.median(lasts - firsts)),
        stagger=float(np.ptp(np.quantile(lasts, [0.25, 0.75]))),
        bow=float(np.median(bows)) if 2 * len(bows) >= len(lasts) else None,
    )


def _climb(made: np.ndarray, low: float, high: float) -> tuple[int, int]:
    before = int(np.flatnonzero(made < low * made[-1]).max(initial=0))
    return before, before + int(np.argmax(made[before:] >= high * made[-1]))


def _bow(path: np.ndarray, ideal: float) -> float | None:
    """At the point of `path` that is nearest to half way between its ends."""
    if len(path) < 3 or not np.abs(path).all():
        return None
    angles, radii = unwrapped(np.angle(path), ideal), np.abs(path)
    middle = 1 + np.abs(angles[1:-1] - (angles[0] + angles[-1]) / 2).argmin()
    done, left = angles[middle] - angles[0], angles[-1] - angles[middle]
    if done * left <= 0:
        return None
    done, left = abs(done), abs(left)
    if done + left >= np.pi:  # The chord lies across the centre, so a fade could not pass this way.
        return None
    arc = (radii[0] * left + radii[-1] * done) / (done + left)
    chord = radii[0] * radii[-1] * np.sin(done + left) / (radii[0] * np.sin(done) + radii[-1] * np.sin(left))
    return float((radii[middle] - chord) / (arc - chord)) if chord < (1 - LEAST_SAG) * arc else None
