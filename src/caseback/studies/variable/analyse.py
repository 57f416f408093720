"""How often the answer follows a swap of the trained subspace, beside its two controls."""

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.retrial import Retrial
from caseback.maths import clusters, nulls, signflip
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.variable.tables import Swaps, Tables, describe
from caseback.tasks import judging
from caseback.tasks.captures import part
from caseback.tasks.context import in_context
from caseback.tasks.overview import overview
from caseback.tasks.schema import task_names


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures each task at the rank that its choosing pairs chose."""
    measurements, tables = {}, {}
    for name in task_names(setup):
        captured = part(setup.captures["variable"], name)
        found = measured(captured, setup.rng(f"{name} flips"))
        measurements[f"variable.found.{name}"] = in_context(found, captured, setup, "variable", name)
        tables[name] = describe(name, captured, overview(captured, setup, name), found.untestable is None)
    return Analysis(measurements, Tables(tables))


def measured(captured: xr.Dataset, rng: np.random.Generator) -> Measurement:
    """For one task. Of the trainings toward arbitrary answers, the one that worked best must be beaten."""
    if reason := judging.obstacle(captured) or ("missing" in captured and captured.missing.item()):
        return Measurement(untestable=reason)
    swaps = Swaps(captured)
    followed, follows = swaps.share(swaps.trained), swaps.follows(swaps.trained)
    arbitrary = max(swaps.arbitrary_rates, key=np.mean)
    controls = {
        "random": nulls.against_draws(follows[swaps.first].mean(), swaps.random_rates),
        "arbitrary": signflip.against_paired(swaps.by_group(follows), arbitrary, rng),
    }
    details = {
        "rank": captured.chosen_rank.item(),
        "width": captured.sizes["width"],
        "span": captured.span.item(),
    }
    return Measurement(
        {"followed": followed},
        controls,
        n=followed.items,
        depth=captured.depth.item(),
        details=details,
        readings={"whole": swaps.share(captured.whole.values)},
        retrial=Retrial(
            lambda kept: {"followed": clusters.share(follows[swaps.counted][kept], swaps.groups[kept])},
            swaps.groups,
        ),
    )
