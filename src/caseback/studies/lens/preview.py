"""What a user's kinds of prompt must look like, and what their wordings could decide."""

import numpy as np

from caseback.maths import clusters, intervals
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.lens.design import PromptKind, items

TABLES = {"kinds": dict[str, PromptKind]}


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """One token leads in every prompt of a kind, and every answer arrives in one block."""
    every = items(setup)
    best = {"lens.sudden": {"blocks": intervals.median(np.zeros(len({item.wording for item in every})))}}
    for id, claim in setup.claims.items():
        if wordings := [item.wording for item in every if item.kind == claim.subject]:
            best[id] = {"share": clusters.share(np.ones(len(wordings)), wordings)}
    return best
