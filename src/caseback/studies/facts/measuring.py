"""What the claims about patches have in common: a retrial, and a third subject as control."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from caseback.claims.findings import Measurement
from caseback.claims.retrial import Retrial
from caseback.maths.intervals import Estimate
from caseback.studies.facts.sweeps import Sweeps

NO_HALVES = Measurement(untestable="One half of the subjects has no usable pair, so nothing can be held out.")
_NO_DONORS = (
    "The control takes a third subject with a third answer from the same relation, and the patches that it "
    "would be scored on have none. Give more facts, with at least three different answers."
)


def measured(
    sweeps: Sweeps, patches: np.ndarray, estimate: Callable[[np.ndarray], dict[str, Estimate]]
) -> Measurement:
    """The criteria that `estimate` gives for these `patches` [patch]. A retrial leaves out whole pairs."""

    def among(kept: np.ndarray) -> dict[str, Estimate]:
        fewer = patches.copy()
        fewer[patches] = kept
        return estimate(fewer)

    retrial = Retrial(among, np.flatnonzero(patches) // 2, sweeps.relations[patches])
    return Measurement(estimate(patches), n=sweeps.count(patches), retrial=retrial)


def controlled(
    measurement: Measurement,
    sweeps: Sweeps,
    name: str,
    patches: np.ndarray,
    real: np.ndarray,
    donated: np.ndarray,
) -> Measurement:
    """With the control `name`: that over `patches`, the `real` recovery [patch] exceeds the donors'."""
    compared = patches & np.isfinite(real - donated)
    if not compared.any():
        return replace(measurement, untestable=_NO_DONORS)
    control = sweeps.against_donors(compared, real, donated)
    return replace(measurement, controls={**measurement.controls, name: control})
