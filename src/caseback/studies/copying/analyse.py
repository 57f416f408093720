"""Does the model copy, with the two-step circuit, and through heads that do little else?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim, Criterion
from caseback.claims.retrial import Retrial
from caseback.maths import clusters, intervals
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control, against_draws
from caseback.maths.signflip import against_sign_flips
from caseback.store.setup import Setup
from caseback.studies.copying.tables import Tables, describe
from caseback.studies.heads import Head
from caseback.studies.study import Analysis

# Sets from outside the circuit share heads with each other and none with the top set, so any set would beat
# them all in more than 1 run in 21. The top set must also lead their mean by this many times the worst one's.
MARGIN = 2
_NO_WEIGHTS = Measurement(untestable="The model gives no attention weights.")
_FEW_HEADS = Measurement(
    untestable="The model has too few heads that can be ablated to draw random sets that differ."
)


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures copying itself, which is also the gate of the three claims about heads."""
    read, circuit = setup.captures["copying"], setup.claims["copying.two_step"]
    measured = _descriptive(read, circuit)
    if "copying.twin" in setup.captures:
        for id, twin in _descriptive(setup.captures["copying.twin"], circuit).items():
            values = {name: estimate.value for name, estimate in twin.estimates.items()}
            values.pop("gap", None)  # Between heads that do nothing, it is luck.
            measured[id] = replace(measured[id], twin=values)
    if "heads" in read:
        ablated = heads(read, setup.rng("flips"))
        scored = {"scored": int(read.attrs["scored"])}
        measured["copying.heads"] = replace(ablated, readings={**ablated.readings, **scored})
        measured["copying.specialists"] = specialists(read, ablated.controls)
    else:
        obstacle = _FEW_HEADS if "induction" in read else _NO_WEIGHTS
        measured["copying.heads"] = measured["copying.specialists"] = obstacle
    gates = {"ratio": measured["copying.in_context"].estimates["ratio"].value}
    return Analysis(
        {id: replace(measurement, gates=gates) for id, measurement in measured.items()},
        describe(read, circuit),
    )


def _descriptive(read: xr.Dataset, circuit: Claim) -> dict[str, Measurement]:
    steps = two_step(read, circuit.criteria["induction"]) if "induction" in read else _NO_WEIGHTS
    return {"copying.in_context": in_context(read), "copying.two_step": steps}


def in_context(read: xr.Dataset) -> Measurement:
    """The loss on the second pass over that on the first, sequence by sequence."""
    first, second = read.token_loss.mean("offset").values.T
    details = {"first": first.mean(), "second": second.mean()}
    readings = {"first": intervals.mean(first), "second": intervals.mean(second)}
    return replace(_by_sequence(ratio=second / first), details=details, readings=readings)


def _by_sequence(**values: np.ndarray) -> Measurement:
    """The mean of each criterion's `values` [sequence]."""

    def estimates(kept: np.ndarray) -> dict[str, Estimate]:
        return {name: intervals.mean(each[kept]) for name, each in values.items()}

    count = len(next(iter(values.values())))
    return Measurement(
        estimates(np.ones(count, dtype=bool)), n=count, retrial=Retrial(estimates, range(count))
    )


def two_step(read: xr.Dataset, inductive: Criterion) -> Measurement:
    """Where no head qualifies, the nearest miss is scored, so that the claim can be refuted."""
    upper = _first_induction_head(read.induction_choosing.mean("chooser").to_series(), inductive)
    lower = _best_below(read.previous_token_choosing.mean("chooser").to_series(), upper.block)
    measured = _by_sequence(
        previous=read.previous_token.sel(block=lower.block, head=lower.number).values,
        induction=read.induction.sel(block=upper.block, head=upper.number).values,
    )
    estimates = {**measured.estimates, "gap": intervals.exact(float(upper.block - lower.block))}
    return replace(measured, estimates=estimates, details={"upper": str(upper), "lower": str(lower)})


def _first_induction_head(scores: pd.Series, inductive: Criterion) -> Head:
    """Of `scores` by block and head, the best in the first block where one qualifies, or else the best."""
    strong = scores[scores.map(inductive.met_by)]
    if strong.empty:
        return Head(*scores.idxmax())
    blocks = strong.index.get_level_values("block")
    return Head(*strong[blocks == blocks.min()].idxmax())


def _best_below(scores: pd.Series, block: int) -> Head:
    """Of `scores` by block and head, the best below `block`, or the best of all if there is none below."""
    below = scores[scores.index.get_level_values("block") < block]
    return Head(*(scores if below.empty else below).idxmax())


def heads(read: xr.Dataset, rng: np.random.Generator) -> Measurement:
    """Sign flips alone would pass any set that is costlier than average, so the sets are ranked as well."""
    top, others = read.repeat_loss.values[:, 0], read.repeat_loss.values[:, 1:]
    by_set = others.mean(0)
    is_clear = top.mean() - by_set.mean() > MARGIN * (by_set.max() - by_set.mean())
    controls = {
        "sets": replace(against_draws(top.mean(), by_set), cleared=bool(is_clear)),
        "sequences": replace(against_sign_flips(top - others.mean(1), rng), null=float(others.mean())),
    }
    details = {
        "count": read.sizes["member"],
        "sets": len(by_set),
        "intact": read.repeat_baseline.values.mean(),
        "typical": by_set.mean(),
        "worst": by_set.max(),
    }
    readings = {"intact": intervals.mean(read.repeat_baseline), "typical": intervals.mean(others.mean(1))}
    return Measurement(
        {"loss": intervals.mean(top)}, controls, n=len(top), details=details, readings=readings
    )


def specialists(read: xr.Dataset, controls: Mapping[str, Control]) -> Measurement:
    """The top set's cost on ordinary text less the random sets', in nats a token.

    `controls` are those of `heads`. Each window has one random set, and the interval counts the sets.
    """
    top, typical = ((read[name] - read.text_baseline).values for name in ("text_top", "text_random"))
    sets = read.text_set.values

    def estimates(kept: np.ndarray) -> dict[str, Estimate]:
        return {"excess": clusters.mean((top - typical)[kept], sets[kept])}

    readings = {"cost": clusters.mean(top, sets), "typical": clusters.mean(typical, sets)}
    return Measurement(
        estimates(np.ones(len(sets), dtype=bool)),
        controls,
        n=len(top),
        details={"count": read.sizes["member"]} | {name: got.value for name, got in readings.items()},
        readings=readings,
        retrial=Retrial(estimates, sets),
    )
