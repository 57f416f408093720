"""How often the answer follows a swap of the trained subspace, beside its two controls."""

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import nulls, signflip
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.variable import design
from caseback.studies.variable.tables import Swaps, Tables, describe
from caseback.tasks import judging
from caseback.tasks.captures import part
from caseback.tasks.schema import task_names


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures each task at the rank that its choosing pairs chose."""
    measurements, tables = {}, {}
    for name in task_names(setup):
        captured = part(setup.captures["variable"], name)
        measurements[f"variable.found.{name}"] = measured(captured, setup.rng(f"{name} flips"))
        tables[name] = describe(name, captured, measurements[f"variable.found.{name}"].untestable is None)
    return Analysis(measurements, Tables(tables))


def measured(captured: xr.Dataset, rng: np.random.Generator) -> Measurement:
    """For one task. Of the trainings toward arbitrary answers, the one that worked best must be beaten."""
    gates = judging.gates(captured)
    if reason := judging.obstacle(captured) or _missing(captured):
        return Measurement(gates=gates, untestable=reason)
    swaps = Swaps(captured)
    followed = swaps.share(swaps.trained)
    arbitrary = max(swaps.arbitrary_rates, key=np.mean)
    controls = {
        "random": nulls.against_draws(followed.value, swaps.random_rates.mean(1)),
        "arbitrary": signflip.against_paired(swaps.by_group(swaps.follows(swaps.trained)), arbitrary, rng),
    }
    details = {
        "rank": captured.chosen_rank.item(),
        "width": captured.sizes["width"],
        "span": captured.span.item(),
    }
    return Measurement(
        {"followed": followed},
        controls,
        gates,
        followed.items,
        captured.depth.item(),
        details=details,
        readings={"whole": swaps.share(captured.whole.values)},
    )


def _missing(captured: xr.Dataset) -> str | None:
    if "missing" in captured:
        return captured.missing.item()
    if not design.answered(judging.judged(captured)).any():
        return "No held-out source prefers its own answer, so there is no answer to follow."
    return None
