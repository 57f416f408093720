"""When the unedited shifted prompts make their turn."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from caseback.clocks.hands import Hands
from caseback.maths import schedules, turning
from caseback.maths.blends import MOST_KEPT

_BEGUN, _FINISHED = 0.2, 0.9  # of the turn, as `turns` times it


@dataclass(frozen=True)
class Turn:
    """From the depth `middle` on, half of the turn is made. The whole of it takes so many `blocks`."""

    middle: int
    blocks: int

    @classmethod
    def of(cls, hands: Hands, accuracy: float, last: int) -> Self | None:
        """That of the shift which is answered in the most prompts, if they have turned by the depth `last`.

        A state that keeps its start never turns the whole ideal angle, so half is half of what it reaches.
        """
        rows = hands.rows_with_fraction(hands.singles)
        asked = hands.table.iloc[rows]
        answered = asked[hands.accuracies(asked) >= accuracy]
        depths = [depth for depth in hands.face.depths if depth <= last]
        if answered.empty or not depths:
            return None
        rows = answered.index[answered.steps == answered.steps.mode()[0]]
        moves, ideal = hands.moves[rows][:, depths], hands.ideals[rows[0]]
        reached = min(np.median(turning.fractions(np.angle(moves[:, -1]), ideal)), 1)
        if reached < 1 - MOST_KEPT:
            return None
        middle = schedules.halfway(np.angle(moves), np.full(len(rows), reached * ideal))
        timed = schedules.schedule(moves, reached * ideal, _BEGUN, _FINISHED)
        if middle is None or timed is None:
            return None
        return cls(depths[middle], depths[timed.after] - depths[timed.before])
