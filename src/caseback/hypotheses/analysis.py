"""From stored evidence to a measurement. It needs only the saved plan, so anyone can do it again."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.hypotheses.evidence import Evidence
from caseback.maths import clusters, intervals
from caseback.maths.drawn import against_drawn
from caseback.maths.intervals import Estimate
from caseback.studies.study import Analysis, Setup

CRITERION = "mean"
_CONTROL = ".control"


@dataclass(frozen=True)
class Tables:
    """What the figure and the list of items are made from."""

    name: str
    claim: Claim
    evidence: Evidence
    estimate: Estimate


def stored(evidence: Evidence) -> xr.Dataset:
    """The capture: `value`, `item_text` and any `group` [item], and each `NAME.control` [draw, item]."""
    variables = {"item_text": ("item", evidence.labels), "value": ("item", evidence.values)}
    groups = {"group": ("item", evidence.groups)} if evidence.groups else {}
    controls = {
        name + _CONTROL: ((f"{name}.draw", "item"), draws) for name, draws in evidence.controls.items()
    }
    return xr.Dataset({**variables, **groups, **controls})


def analyse(setup: Setup) -> Analysis[Tables]:
    """The measurement of the study's one claim."""
    ((name, claim),) = setup.claims.items()
    capture = setup.captures[name]
    controls = {
        str(key).removesuffix(_CONTROL): draws.values for key, draws in capture.items() if draws.ndim == 2
    }
    groups = capture["group"].values if "group" in capture else None
    evidence = Evidence(capture["value"].values, controls, groups=groups, labels=capture["item_text"].values)
    measured = measure(evidence, claim.parameters["smaller"], setup.rng("signs"))
    return Analysis({name: measured}, Tables(name, claim, evidence, measured.estimates[CRITERION]))


def measure(evidence: Evidence, smaller: bool, rng: np.random.Generator) -> Measurement:
    """The mean of the values, and whether they are larger than each control, or `smaller`."""
    values = evidence.values
    groups = np.unique(evidence.groups, return_inverse=True)[1] if evidence.groups else np.arange(len(values))
    estimate = clusters.plain_mean(values, groups) if evidence.groups else _mean(values)
    controls = {
        name: against_drawn(values, draws, groups, rng, smaller) for name, draws in evidence.controls.items()
    }
    return Measurement({CRITERION: estimate}, controls, n=estimate.items, details={"values": len(values)})


def _mean(values: np.ndarray) -> Estimate:
    return intervals.proportion(values) if np.isin(values, (0, 1)).all() else intervals.mean(values)
