"""Models that keep a part of a step as a quantity, that round it, or that are in doubt."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import pandas as pd

from calibration import running
from calibration.known import Expected, World
from calibration.worlds import clockwork
from calibration.worlds.clockwork import Asked, Mechanism, code
from caseback.claims.plan import Plan
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design

# [depth, width], from a prompt and the share of its shift that is made at each depth.
States = Callable[[Asked, np.ndarray], np.ndarray]
LINE = 0.08  # a step along the number line, where the ring's code has a norm of 1


def placed(place: Callable[[float, Asked], float]) -> States:
    """A rotation that takes each part of a step, from 0 to 1, to this `place`."""

    def states(asked: Asked, made: np.ndarray) -> np.ndarray:
        whole, part = divmod(asked.shift, 1)
        return code(asked.start + made * (whole + (place(part, asked) if part else 0)), asked.count)

    return states


def blended(weight: Callable[[float], float]) -> States:
    """A mixture of the two neighbours, which gives the upper this `weight` for each part of a step."""

    def states(asked: Asked, made: np.ndarray) -> np.ndarray:
        whole, part = divmod(asked.shift, 1)
        upper = weight(part) if part else 0
        lower_one, upper_one = (code(asked.start + made * (whole + step), asked.count) for step in (0, 1))
        return (1 - upper) * lower_one + upper * upper_one

    return states


def continuous(asked: Asked, made: np.ndarray) -> np.ndarray:
    """An exact adder. The hours also lie along a number line, from 1 to 12, which does not wrap."""
    states = clockwork.rotated(asked, made)
    if asked.cycle == "hours":
        states[:, -1] = LINE * ((asked.start - 1) % asked.count + asked.shift * made)
    return states


def by_cycle(**states: States) -> States:
    """Other states for each cycle."""
    return lambda asked, made: states.get(asked.cycle, clockwork.rotated)(asked, made)


def reported(median: float, middle: float) -> States:
    """Half steps with this median place, and this share in the middle half.

    As the report's histograms have them, the rest lie near either neighbour.
    """
    if 0.25 <= median <= 0.75:
        edges, shares = (
            [0, 0.25, median, 0.75, 1],
            [(1 - middle) / 2, middle / 2, middle / 2, (1 - middle) / 2],
        )
    else:
        edges, shares = [0.25, 0.75, median, 2 * median - 0.75], [middle, 0.5 - middle, 0.5]
    return placed(lambda part, asked: np.interp(asked.quantile, np.cumsum([0, *shares]), edges))


@cache
def plan() -> tuple[Plan, pd.DataFrame]:
    """The quick plan, and the last lines of its prompts."""
    quick = running.quick_plan("halfsteps", 0)
    return quick, design.lines(Setup(quick.studies["halfsteps"]))


def world(kind: str, what: str, mechanism: Mechanism, expected: Mapping[str, Expected]) -> World:
    """`expected` is by claim, without the study's name. "{}" stands for both cycles."""
    return World(
        kind,  # type: ignore[arg-type]
        what,
        lambda seed: clockwork.findings("halfsteps", plan()[0], mechanism, seed, plan()[1]),
        {
            f"halfsteps.{id.format(name)}": verdict
            for id, verdict in expected.items()
            for name in design.CONTRASTED
        },
    )


ROUNDED_UP = placed(lambda part, asked: round(part + 0.1))
WORLDS = [
    world(
        "mechanism",
        "an exact adder that keeps its start, with a number line beside the hours' ring",
        Mechanism(continuous),
        {"{}": "supported", "quarters.{}": "supported", "contrast": "not supported"},
    ),
    world(
        "mechanism",
        "hours that are a quantity, and days that are rounded",
        Mechanism(by_cycle(hours=continuous, days=ROUNDED_UP)),
        {"hours": "supported", "days": "refuted", "quarters.days": "refuted", "contrast": "supported"},
    ),
    world(
        "mechanism",
        "hours that are a quantity, in a model that cannot add days",
        Mechanism(continuous, answers=lambda asked: asked.cycle == "hours" or asked.shift == 0),
        {"hours": "supported", "days": "untestable", "contrast": "untestable"},
    ),
    world(
        "impostor",
        "doubt: an even mixture of the two neighbours for any part of a step",
        Mechanism(blended(lambda part: 0.5)),
        {"quarters.{}": "refuted"},
    ),
    world(
        "impostor",
        "rounding, with doubt at the half step alone",
        Mechanism(blended(lambda part: (np.sign(part - 0.5) + 1) / 2)),
        {"quarters.{}": "refuted"},
    ),
    world(
        "impostor",
        "snapping to either neighbour, to the nearer more often",
        Mechanism(placed(lambda part, asked: asked.quantile < part)),
        dict.fromkeys(["{}", "quarters.{}", "contrast"], "not supported"),
    ),
    world(
        "impostor",
        "an even spread between the neighbours",
        Mechanism(placed(lambda part, asked: asked.quantile)),
        dict.fromkeys(["{}", "quarters.{}", "contrast"], "not supported"),
    ),
    world(
        "source",
        "the 8B: hours at 0.56 with half in the middle, and days at 0.87 with 23%",
        Mechanism(by_cycle(hours=reported(0.56, 0.5), days=reported(0.87, 0.23)), kept=0),
        {"hours": "not supported", "days": "refuted", "contrast": "supported"},
    ),
]
