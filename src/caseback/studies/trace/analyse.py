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
    for name, captured in parts.items():
        measurements[f"trace.heads.{name}"] = measured(captured, "heads", "head")
        measurements[f"trace.neurons.{name}"] = measured(captured, "neurons", "neuron")
    for name, head_set in head_sets.items():
        measurements[f"trace.named.{name}"] = measured(parts[head_set.task], f"named.{name}", "head")
    tables = {name: describe(name, captured, head_sets) for name, captured in parts.items()}
    return Analysis(measurements, Tables(tables))


def measured(captured: xr.Dataset, key: str, kind: str) -> Measurement:
    """For the set `key` of one task, whose units are of that `kind`."""
    gates, details = judging.gates(captured), {"caveat": judging.caveat(captured)}
    missing = [captured[name].item() for name in (f"{kind}_missing", f"{key}_missing") if name in captured]
    if reason := judging.obstacle(captured) or next(iter(missing), None):
        return Measurement(gates=gates, untestable=reason, details=details)
    recovery = judging.recovery(captured[f"{key}_patched"].values, captured)
    every = captured.get(f"{kind}_estimate", captured[f"{kind}_exact"])
    return Measurement(
        {"recovery": recovery},
        {"random": nulls.against_draws(recovery.value, random_recoveries(captured, key))},
        gates,
        judging.held_out_groups(captured),
        details=details | {"count": captured.sizes[f"{key}_member"], "total": int(every.count())},
    )
