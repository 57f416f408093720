"""Does the model copy, with the two-step circuit, and through heads that do little else?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim, Criterion
from caseback.maths import clusters, intervals
from caseback.maths.nulls import Control, against_draws
from caseback.maths.signflip import against_sign_flips
from caseback.store.setup import Setup
from caseback.studies.copying.tables import Tables, describe
from caseback.studies.heads import Head
from caseback.studies.study import Analysis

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
    return Measurement(
        {"ratio": intervals.mean(second / first)}, n=len(first), details=details, readings=readings
    )


def two_step(read: xr.Dataset, inductive: Criterion) -> Measurement:
    """Where no head qualifies, the nearest miss is scored, so that the claim can be refuted."""
    upper = _first_induction_head(read.induction_choosing.mean("chooser").to_series(), inductive)
    lower = _best_below(read.previous_token_choosing.mean("chooser").to_series(), upper.block)
    gap = float(upper.block - lower.block)
    estimates = {
        "previous": intervals.mean(read.previous_token.sel(block=lower.block, head=lower.number)),
        "induction": intervals.mean(read.induction.sel(block=upper.block, head=upper.number)),
        "gap": intervals.exact(gap),
    }
    details = {"upper": str(upper), "lower": str(lower)}
    return Measurement(estimates, n=read.sizes["sequence"], details=details)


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
    controls = {
        "sets": against_draws(top.mean(), by_set),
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

    `controls` are those of `heads`. The interval counts the windows and the random sets, as both were drawn.
    """
    costs = (read.text_loss - read.text_baseline).values
    top, typical = costs[:, 0], costs[:, 1:].mean(1)
    gaps = costs[:, :1] - costs[:, 1:]
    windows, sets = np.indices(gaps.shape)
    excess = clusters.mean(gaps.ravel(), windows.ravel(), sets.ravel())
    details = {"count": read.sizes["member"], "cost": top.mean(), "typical": typical.mean()}
    readings = {"cost": intervals.mean(top), "typical": intervals.mean(typical)}
    return Measurement({"excess": excess}, controls, n=len(top), details=details, readings=readings)
