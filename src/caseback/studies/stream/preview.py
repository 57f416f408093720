"""What the plan's windows of text could decide."""

import numpy as np

from caseback.maths import clusters
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.stream.analyse import stretches
from caseback.studies.stream.design import Settings


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """Every window gives the same values, far from each threshold."""
    labels = stretches(setup.settings_as(Settings).windows)
    ones = np.ones(len(labels))
    none, whole = clusters.mean(0 * ones, labels), clusters.mean(ones, labels)
    return {
        "stream.first_block": {"cosine": none},
        "stream.last_block": {"margin": whole, "rise": whole},
        "stream.editor.norm": {"kept": none},
        "stream.anchor": {"ratio": clusters.median(1e6 * ones, labels)},
        "stream.sink": {"weight": whole},
    }
