"""The claim of variable, on a full run's held-out pairs and controls."""

import numpy as np

from calibration import noise, plans, task_pairs
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.studies.variable import analyse, design
from caseback.tasks import judging


def swapped(rng: np.random.Generator, truth: float, random: float = 0, arbitrary: float = 0) -> Measurement:
    """The answer follows at the rate `truth`, and the controls at theirs. A `truth` of 0 matches them."""
    pairs, settings = task_pairs.scored(rng), plans.planned("variable").settings_as(design.Settings)
    held = judging.judged(pairs)

    def changes(rate: float, count: int) -> np.ndarray:
        """[pair, count]: each swap moves the whole gap or nothing, and mostly alike within a group."""
        moved = noise.successes(rng, rate, task_pairs.EACH, task_pairs.GROUPS * count)
        by_pair = moved.reshape(-1, count)
        return by_pair * judging.gaps(held)[:, None]

    target, first = held.target.values[:, None], design.control_pairs(pairs, settings.control_pairs)
    captured = {
        "swapped": (
            ("judged", "fit", "rank"),
            (target + changes(truth or max(random, arbitrary), 1))[:, None],
        ),
        "random": (("control_pair", "draw"), (target + changes(random, settings.draws))[first]),
        # One training alone is the control that is easiest to beat by chance.
        "arbitrary_change": (("judged", "arbitrary"), changes(arbitrary, 1)),
        "whole": ("judged", held.source.values),
        "basis": (("width", "direction"), np.ones((noise.WIDTH, 1))),
    }
    pairs = pairs.assign(captured).assign(chosen_rank=1, depth=3, span="last token")
    return analyse.measured(pairs.assign_coords(fit=[design.GRADIENT], rank=[1]), rng)


CASES = [Planted("variable.found.agreement", "followed", swapped, effect=0.95, costly=True)]
