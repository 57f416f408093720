"""What the plan's sequences and windows could decide."""

import numpy as np

from caseback.maths import intervals
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.copying.design import Settings


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """Perfect heads copy every sequence, and cost every window less than its random set does."""
    settings = setup.settings_as(Settings)
    perfect = intervals.mean(np.ones(settings.sequences))
    return {
        "copying.in_context": {"ratio": intervals.mean(np.zeros(settings.sequences))},
        "copying.two_step": {"previous": perfect, "induction": perfect},
        "copying.specialists": {
            "excess": intervals.mean(-np.ones(min(settings.windows, settings.random_sets)))
        },
    }
