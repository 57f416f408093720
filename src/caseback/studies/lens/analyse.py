"""Does a placeholder precede the answer, and how fast does the answer come?"""

import re

import numpy as np

from caseback.claims.findings import Measurement
from caseback.maths import intervals
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.lens.design import Stimuli
from caseback.studies.lens.tables import Tables, describe
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures both claims on the prompts that the model answers."""
    read = setup.captures["lens"]
    right = np.flatnonzero(read.correct.values)
    pattern = re.compile(setup.claims["lens.placeholder"].parameters["placeholder"])
    is_placeholder = np.vectorize(lambda token: bool(pattern.fullmatch(token)))
    blank, ordinary = is_placeholder(read.candidate.values[..., 0]), is_placeholder(read.ordinary_top.values)
    rise = setup.claims["lens.sudden"].parameters
    begun, arrived = (first_reaching(read.answer_prob.values[right], rise[end]) for end in ("from", "to"))
    climbs = arrived - begun
    measurements = {
        "lens.placeholder": _placeholder(blank[setup.rng("halves").permutation(right)], ordinary),
        "lens.sudden": Measurement(
            {"blocks": intervals.median(climbs)} if len(right) else {},
            gates={"answered": len(right)},
            n=len(right),
        ),
    }
    tables = describe(read, setup.stimuli_as(Stimuli), blank, ordinary, arrived, climbs)
    return Analysis(measurements, tables)


def first_reaching(probabilities: np.ndarray, share: float) -> np.ndarray:
    """For each prompt of [prompt, depth], the first depth at which it has this share of its peak."""
    return (probabilities >= share * probabilities.max(-1, keepdims=True)).argmax(-1)


def _placeholder(blank: np.ndarray, ordinary: np.ndarray) -> Measurement:
    """`blank` is [answered prompt, depth], shuffled, and `ordinary` is [position, depth]."""
    gates = {"answered": len(blank)}
    if len(blank) < 2:
        return Measurement(gates=gates, untestable="Too few prompts were answered to choose a depth.")
    choosing, scoring = blank[::2], blank[1::2]
    depth = int(choosing.mean(0).argmax())
    share = intervals.proportion(scoring[:, depth])
    ratio = Estimate(share.value / max(ordinary[:, depth].mean(), 1 / len(ordinary)))
    details = {"most": blank.mean(0).max(), "answered": len(blank), "ordinary": ordinary[:, depth].mean()}
    return Measurement({"share": share, "ratio": ratio}, {}, gates, len(scoring), depth, details=details)
