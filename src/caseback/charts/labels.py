"""Names beside points, placed so that none prints over another."""

from collections.abc import Sequence

import numpy as np

FONT = 11
_LETTER, _DOT = 0.58 * FONT, 4  # a letter's usual width, and a point's radius
_TURNS = np.radians([0, 180, 90, 270, 40, 320, 140, 220, 20, 340, 160, 200, 65, 295, 115, 245])
_GAPS = np.repeat([5, 12, 22, 34, 48, 66, 88], len(_TURNS))[:, None]
_WAYS = np.resize(np.c_[np.sin(_TURNS), np.cos(_TURNS)], (len(_GAPS), 2))
_HIDING = 150  # A name would sooner move this many pixels than meet a point.
_MISLEADING = 10  # It would sooner move this many than lie nearer another point than its own.
_SIDEWAYS = 0.5  # the cost of a pixel to the side, which a wider page stretches


def boxes(centres: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """[name, 4]: the centre, half the width and half the height."""
    # Capitals and ideographs are wider.
    letters = [sum(1.75 if ord(c) >= 0x2E80 else 1.3 if c.isupper() else 1 for c in name) for name in names]
    return np.c_[centres, np.array(letters) * _LETTER / 2 + 1, np.full(len(names), FONT / 2 + 0.5)]


def place(
    anchors: np.ndarray, names: Sequence[str], points: np.ndarray, reach: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """Each name's box, near its anchor [name, 2], within ±`reach` and clear of the boxes `taken`.

    All is in pixels. Earlier names choose first, and one that finds no room has NaN for its centre.
    """
    placed = boxes(np.full((len(names), 2), np.nan), names)
    dots = np.c_[points, np.full((len(points), 2), _DOT)]
    taken = np.vstack(
        [taken, np.c_[anchors, np.full((len(anchors), 2), _DOT)]]
    )  # A named point is never met.
    for anchor, box in zip(anchors, placed, strict=True):
        half = box[2:]
        to_edge = (half / np.maximum(np.abs(_WAYS), 1e-9)).min(1, keepdims=True)
        spots = anchor + _WAYS * (to_edge + _GAPS)
        free = ~_meets(spots, half, taken).any(1) & (np.abs(spots) + half <= reach).all(1)
        if free.any():
            cost = _GAPS[free, 0] + _SIDEWAYS * np.abs(spots[free, 0] - anchor[0])
            cost += _HIDING * _meets(spots[free], half, dots).sum(1)
            to_anchor = _gaps(spots[free], half, anchor[None])
            cost += _MISLEADING * (_gaps(spots[free], half, points) < to_anchor - 1).any(1)
            box[:2] = spots[free][cost.argmin()]
            taken = np.vstack([taken, box])
    return placed


def _gaps(spots: np.ndarray, half: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[spot, point]: the distance from the edge of a box at each spot."""
    across, down = ((np.abs(spots[:, [axis]] - points[:, axis]) - half[axis]).clip(0) for axis in (0, 1))
    return np.sqrt(across**2 + down**2)


def _meets(spots: np.ndarray, half: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[spot, other]"""
    across, down = (
        np.abs(spots[:, [axis]] - others[:, axis]) < half[axis] + others[:, 2 + axis] for axis in (0, 1)
    )
    return across & down
