"""Models that read their answer from all of the span, from some of its planes, or from elsewhere."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from calibration import running
from calibration.known import Expected, World
from calibration.worlds import clockwork
from calibration.worlds.clockwork import Asked, Mechanism
from caseback.claims.plan import Plan

# Against the sizes of the days' three harmonics, these make each count alike.
ALIKE = 1 / np.square(clockwork.code(0, 7)[:6:2])
CIRCLE = np.array([1, 0, 0])
REST = ALIKE * (1 - CIRCLE)
_DAYS = {
    "line": "{wording} {start} is {result}.",
    "wordings": {str(shift): [f"{shift} days after, in way {way}," for way in range(16)] for shift in (0, 1)},
}


@cache
def plan(cycle: str) -> Plan:
    """The quick plan of the hours alone, or of the days alone, which then have no months for examples."""
    kept = {"days": {"formats": [_DAYS]}, "hours": False} if cycle == "days" else {"days": False}
    return running.quick_plan("use", 0, {"faces": {"cycles": kept | {"months": False}}})


def world(kind: str, what: str, mechanism: Mechanism, cycle: str = "days", **expected: Expected) -> World:
    """`expected` is by the kind of claim."""
    return World(
        kind,  # type: ignore[arg-type]
        what,
        lambda seed: clockwork.findings("use", plan(cycle), mechanism, seed),
        {f"use.{test}.{cycle}": verdict for test, verdict in expected.items()},
        slow=cycle == "hours",
    )


def by_prompt(shares: Mapping[float, np.ndarray | None]) -> Callable[[Asked], np.ndarray | None]:
    """Each prompt is read in one of these ways, which are keyed by their shares."""
    return lambda asked: list(shares.values())[np.searchsorted(np.cumsum(list(shares))[:-1], asked.quantile)]


WORLDS = [
    world(
        "mechanism",
        "an answer that is read from the circle, of a state that also keeps its start",
        Mechanism(reads=lambda asked: CIRCLE, kept=0.2),
        span="supported",
        circle="supported",
        midturn="supported",
    ),
    world(
        "mechanism",
        "an answer that is read from the second and third harmonics",
        Mechanism(reads=lambda asked: REST),
        span="supported",
        harmonics="supported",
        circle="refuted",
    ),
    world(
        "mechanism",
        "hours in digits, whose later tokens are predicted where there is no edit",
        Mechanism(reads=lambda asked: np.ones(6)),
        "hours",
        span="supported",
    ),
    world(
        "impostor",
        "a clock that is drawn, while the answer is taken from the prompt",
        Mechanism(),
        **dict.fromkeys(["span", "harmonics", "circle", "midturn"], "refuted"),
    ),
    world(
        "impostor",
        "a circle that is read, but is written afresh after mid-turn",
        Mechanism(reads=lambda asked: CIRCLE, kept=0.2, rewrites=clockwork.TURN[1]),
        circle="supported",
        midturn="refuted",
    ),
    world(
        "impostor",
        "planes that all count alike, so that any two thirds of the span would do",
        Mechanism(reads=lambda asked: ALIKE, kept=0),
        harmonics="not supported",
    ),
    world(
        "source",
        "the 8B, which follows every swap and 4% of rotations",
        Mechanism(reads=by_prompt({0.04: CIRCLE, 0.96: REST})),
        span="supported",
        circle="refuted",
        midturn="refuted",
    ),
    world(
        "source",
        "the 1.7B, which follows 85% of swaps and 28% of rotations",
        Mechanism(reads=by_prompt({0.28: CIRCLE, 0.57: REST, 0.15: None}), kept=0.2),
        span="supported",
        circle="not supported",
    ),
]
