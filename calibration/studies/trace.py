"""The claims of trace, on a full run's held-out pairs and random sets."""

import numpy as np

from calibration import noise, plans, task_pairs
from calibration.cases import Planted
from caseback.claims.findings import Measurement
from caseback.studies.trace import analyse
from caseback.tasks import judging

SPREAD = 0.2  # of one pair's recovery


def patched(rng: np.random.Generator, truth: float, rest: float = 0) -> Measurement:
    """The chosen set recovers `truth`, and each random set `rest` or so. A `truth` of 0 is such a set.

    Heads, neurons and a plan's own heads are all judged by this one analysis.
    """
    pairs, settings = task_pairs.scored(rng), plans.planned("trace").settings
    draws, first = settings["draws"], judging.first_apart(pairs, settings["control_pairs"])
    held, by_set = judging.judged(pairs), rest + 0.05 * noise.skewed(rng, 1 + draws)
    by_set[0] = truth or by_set[0]
    recoveries = by_set - SPREAD * task_pairs.alike(rng, 1 + draws)
    scores = held.target.values[:, None] + judging.gaps(held)[:, None] * recoveries
    captured = {
        "head_exact": (("block", "head"), np.zeros((12, 12))),
        "heads_members": (("heads_member", "place"), np.zeros((7, 2))),
        "heads_patched": ("judged", scores[:, 0]),
        "heads_random": (("control_pair", "draw"), scores[first, 1:]),
    }
    return analyse.measured(pairs.assign(captured), "heads", "head")


CASES = [Planted("trace.heads.agreement", "recovery", patched, effect=0.9)]
