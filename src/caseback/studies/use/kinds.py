"""The settings, the kinds of edit, and those that each test makes."""

from dataclasses import dataclass
from typing import Literal

from caseback.inputs.checking import Table

# A swap within the span; the same less its part on the circle; a rotation; a rotation held to the end; a
# rotation of some Fourier planes.
Move = Literal["span", "rest", "circle", "held", "planes"]
# In a random subspace; the same, at the real edit's norm; in the plane of shuffled labels, at that norm.
ControlKind = Literal["random", "matched", "shuffled"]


class Settings(Table):
    """plan.toml says what each is."""

    depth: float
    choose: bool
    accuracy: float
    wordings: int
    prompts: int
    targets: int
    control_draws: int
    curve_trials: int


@dataclass(frozen=True)
class EditKind:
    """A real edit or, if it has a `control`, one that imitates it."""

    move: Move
    control: ControlKind | None
    title: str

    @property
    def name(self) -> str:
        """As a capture records it."""
        return self.move if self.control is None else f"{self.move} {self.control}"


SPAN = EditKind("span", None, "swap in the span")
SPAN_MATCHED = EditKind("span", "matched", "random subspace, matched")
SPAN_RANDOM = EditKind("span", "random", "random subspace")
REST = EditKind("rest", None, "swap all but the circle")
CIRCLE = EditKind("circle", None, "rotate the circle")
CIRCLE_MATCHED = EditKind("circle", "matched", "random plane, matched")
CIRCLE_SHUFFLED = EditKind("circle", "shuffled", "shuffled labels, matched")
CIRCLE_RANDOM = EditKind("circle", "random", "random plane")
HELD = EditKind("held", None, "rotate and hold")
HELD_MATCHED = EditKind("held", "matched", "random plane, matched and held")
PLANES = EditKind("planes", None, "rotate half of the planes")
PLANES_MATCHED = EditKind("planes", "matched", "random part of the span, matched")

EDITS = {
    "span": [SPAN, SPAN_MATCHED, SPAN_RANDOM, REST],
    "circle": [CIRCLE, CIRCLE_MATCHED, CIRCLE_SHUFFLED, CIRCLE_RANDOM, HELD, HELD_MATCHED],
    "midturn": [CIRCLE, CIRCLE_MATCHED, CIRCLE_SHUFFLED, HELD, HELD_MATCHED],
    "harmonics": [PLANES, PLANES_MATCHED],
    "plane": [PLANES],  # each alone
    "growing": [PLANES],  # the best few together
    "curve": [SPAN, SPAN_MATCHED, CIRCLE, HELD],
}
SHOWN_ONLY = [SPAN_RANDOM, REST, CIRCLE_RANDOM]  # No finding rests on them, so each prompt gets one.
DRAWN_OFTEN = [SPAN_MATCHED, CIRCLE_MATCHED, CIRCLE_SHUFFLED, PLANES_MATCHED]  # the claims' controls
JUDGED = {"span": SPAN, "circle": CIRCLE, "midturn": CIRCLE, "harmonics": PLANES}  # by the claim of each test
BY_NAME = {kind.name: kind for kinds in EDITS.values() for kind in kinds}
