"""What a user's half steps must look like, and what so many sets could show at best."""

import numpy as np

from caseback.claims.plan import StudyPlan
from caseback.clocks import units
from caseback.maths import between, intervals
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design


def check(plan: StudyPlan) -> None:
    """Refuse a set of wordings that is malformed."""
    design.sets(Setup(plan))


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """Every set is answered, and every part of a step lands where the claim says."""
    best, counts = {}, {}
    for name, sets in design.sets(setup).items():
        asked = sets[: setup.settings["wordings"]]
        counts[name], graded = len(asked), sum(bool(matched.quarters) for matched in asked)
        if asked:
            best[f"halfsteps.{name}"] = dict(zip(("median", "middle"), _midway(len(asked)), strict=True))
        if graded:
            best[f"halfsteps.quarters.{name}"] = dict(zip(("lead", "graded"), _midway(graded), strict=True))
    first, second = (counts.get(name) for name in design.CONTRASTED)
    if first and second:
        best["halfsteps.contrast"] = {"difference": between.difference(np.ones(first), np.zeros(second))}
    return best


def _midway(count: int) -> tuple[Estimate, Estimate]:
    return intervals.median(np.full(count, 0.5)), units.agreeing(units.share, count)
