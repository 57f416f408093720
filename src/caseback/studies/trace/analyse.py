"""The recovery of each set of heads or neurons on the held-out pairs, beside that of random sets."""

import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import nulls
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.trace import design
from caseback.studies.trace.tables import Tables, describe, random_recoveries
from caseback.tasks import judging
from caseback.tasks.captures import part
from caseback.tasks.schema import task_names


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures each task's strongest heads and neurons, and the plan's own sets of heads."""
    parts = {name: part(setup.captures["trace"], name) for name in task_names(setup)}
    head_sets, measurements = design.head_sets(setup), {}
    for name, own in parts.items():
        measurements[f"trace.heads.{name}"] = measured(own, "heads", "head")
        measurements[f"trace.neurons.{name}"] = measured(own, "neurons", "neuron")
    for name, head_set in head_sets.items():
        measurements[f"trace.named.{name}"] = measured(parts[head_set.task], f"named.{name}", "head")
    tables = {name: describe(name, own, head_sets) for name, own in parts.items()}
    return Analysis(measurements, Tables(tables))


def measured(own: xr.Dataset, key: str, kind: str) -> Measurement:
    """For the set `key` of one task, whose units are of that `kind`."""
    gates, details = judging.gates(own), {"caveat": judging.caveat(own)}
    missing = [own[name].item() for name in (f"{kind}_missing", f"{key}_missing") if name in own]
    if reason := judging.obstacle(own) or next(iter(missing), None):
        return Measurement(gates=gates, untestable=reason, details=details)
    recovery = judging.recovery(own[f"{key}_patched"].values, own)
    every = own.get(f"{kind}_estimate", own[f"{kind}_exact"])
    return Measurement(
        {"recovery": recovery},
        {"random": nulls.against_draws(recovery.value, random_recoveries(own, key))},
        gates,
        judging.held_out_groups(own),
        details=details | {"count": own.sizes[f"{key}_member"], "total": int(every.count())},
    )
