"""The recovery of each set of heads or neurons on the held-out pairs, beside that of random sets."""

import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import nulls
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.trace import design
from caseback.studies.trace.tables import Tables, describe, on_control_pairs, rows_of
from caseback.tasks import judging
from caseback.tasks.captures import part
from caseback.tasks.context import in_context
from caseback.tasks.schema import task_names


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures each task's strongest heads and neurons, and the plan's own sets of heads."""
    parts = {name: part(setup.captures["trace"], name) for name in task_names(setup)}
    head_sets = design.head_sets(setup)
    sets = [(f"{kind}s.{task}", task, f"{kind}s", kind) for task in parts for kind in ("head", "neuron")]
    sets += [(f"named.{name}", named.task, f"named.{name}", "head") for name, named in head_sets.items()]
    measurements = {
        f"trace.{id}": in_context(measured(parts[task], key, kind), parts[task], setup, "trace", task)
        for id, task, key, kind in sets
    }
    tables = Tables({name: describe(name, captured, setup) for name, captured in parts.items()})
    return Analysis(measurements, tables, rows_of(tables))


def measured(captured: xr.Dataset, key: str, kind: str) -> Measurement:
    """For the set `key` of one task, whose units are of that `kind`."""
    details = {"caveat": judging.caveat(captured)}
    missing = [captured[name].item() for name in (f"{kind}_missing", f"{key}_missing") if name in captured]
    if reason := judging.obstacle(captured) or next(iter(missing), None):
        return Measurement(untestable=reason, details=details)

    def estimates(some: xr.Dataset) -> dict[str, Estimate]:
        return {"recovery": judging.recovery(some[f"{key}_patched"].values, some)}

    every = captured.get(f"{kind}_estimate", captured[f"{kind}_exact"])
    return Measurement(
        estimates(captured),
        {"random": nulls.against_draws(*on_control_pairs(captured, key))},
        n=judging.held_out_groups(captured),
        retrial=judging.retrial(estimates, captured),
        details=details | {"count": captured.sizes[f"{key}_member"], "total": int(every.count())},
    )
