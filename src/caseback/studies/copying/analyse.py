"""Does the model copy, with the two-step circuit, and through heads that do little else?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Criterion
from caseback.maths import intervals
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import against_draws
from caseback.maths.signflip import against_sign_flips
from caseback.store.setup import Setup
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis:
    read = setup.captures["copying"]
    first, second = read.token_loss.mean("offset").values.T
    ratio = intervals.mean(second / first)
    copying = Measurement(
        {"ratio": ratio}, n=len(first), details={"first": first.mean(), "second": second.mean()}
    )
    tables: dict[str, Any] = {"read": read, "losses": _losses(read), "scores": None, "sets": None}
    two_step = heads = specialists = Measurement(untestable="The model gives no attention weights.")
    if "induction" in read:
        wanted = setup.claims["copying.two_step"].criteria
        two_step = _two_step(read, wanted["induction"])
        scores = read[["induction", "previous_token"]].mean("sequence").to_dataframe().reset_index()
        tables["scores"] = scores
        tables["induction"] = scores[scores.induction.map(wanted["induction"].met_by)]
        tables["previous"] = scores[scores.previous_token.map(wanted["previous"].met_by)]
        heads = specialists = Measurement(
            untestable="The model has too few heads that can be ablated to draw random sets that differ."
        )
    if "heads" in read:
        heads = _heads(read, setup.rng("flips"))
        specialists = _specialists(read, heads)
        tables["sets"] = _sets(read)
    gated = {"copying.two_step": two_step, "copying.heads": heads, "copying.specialists": specialists}
    measurements = {id: replace(measured, gates={"ratio": ratio.value}) for id, measured in gated.items()}
    return Analysis({"copying.in_context": copying, **measurements}, tables)


def _two_step(read: xr.Dataset, inductive: Criterion) -> Measurement:
    """Where no head qualifies, the nearest miss is scored, so that the claim can be refuted."""
    induction, previous = (
        read[f"{name}_choosing"].mean("chooser").to_series() for name in ("induction", "previous_token")
    )
    strong = induction[induction.map(inductive.met_by)]
    upper = (strong.loc[[strong.index[0][0]]] if len(strong) else induction).idxmax()
    below = previous[previous.index.get_level_values("block") < upper[0]]
    lower = (below if len(below) else previous).idxmax()
    gap = float(upper[0] - lower[0])
    estimates = {
        "previous": intervals.mean(read.previous_token.sel(block=lower[0], head=lower[1])),
        "induction": intervals.mean(read.induction.sel(block=upper[0], head=upper[1])),
        "gap": Estimate(gap, (gap, gap)),
    }
    details = {"upper": _named([upper]), "lower": _named([lower])}
    return Measurement(estimates, n=read.sizes["sequence"], details=details)


def _heads(read: xr.Dataset, rng: np.random.Generator) -> Measurement:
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
    return Measurement({"loss": intervals.mean(top)}, controls, n=len(top), details=details)


def _specialists(read: xr.Dataset, heads: Measurement) -> Measurement:
    costs = (read.text_loss - read.text_baseline).values
    top, typical = costs[:, 0], costs[:, 1:].mean(1)
    details = {"count": read.sizes["member"], "cost": top.mean(), "typical": typical.mean()}
    return Measurement({"excess": intervals.mean(top - typical)}, heads.controls, n=len(top), details=details)


def _losses(read: xr.Dataset) -> pd.DataFrame:
    length = read.sizes["offset"] + 1
    return pd.concat(
        pd.DataFrame({"position": read.offset.values + index * length, "loss": losses, "series": name})
        for index, (name, losses) in enumerate(
            zip(("first pass", "second pass"), read.token_loss.values.mean(0), strict=True)
        )
    )


def _sets(read: xr.Dataset) -> pd.DataFrame:
    """The top set first. Costs are rises in loss, in nats a token."""
    return pd.DataFrame(
        {
            "heads": [_named(members) for members in read.heads.values],
            "repeats": (read.repeat_loss - read.repeat_baseline).values.mean(0),
            "text": (read.text_loss - read.text_baseline).values.mean(0),
        }
    )


def _named(heads: Any) -> str:
    return ", ".join(f"{block}.{head}" for block, head in sorted(map(tuple, heads)))
