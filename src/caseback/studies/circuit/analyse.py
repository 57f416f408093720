"""Is the circuit enough, does this task need it more than another does, and do other pairs lead to it?"""

from dataclasses import replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import clusters
from caseback.maths.intervals import Estimate, Interval
from caseback.maths.nulls import against_draws
from caseback.store.setup import Setup
from caseback.studies.circuit.design import Settings, Sizes, too_weak
from caseback.studies.circuit.hypotheses import hypotheses
from caseback.studies.circuit.tables import Tables, ablated, describe, rows_of
from caseback.studies.study import Analysis
from caseback.tasks.captures import part
from caseback.tasks.context import in_context
from caseback.tasks.judging import control_pairs, gaps, held_out_groups, judged, retrial, share_of_gap
from caseback.tasks.schema import task_names
from caseback.trials.graph import Graph

_ONE_GROUP = Measurement(untestable="The choosing pairs are all of one group, so they cannot be divided.")


def analyse(setup: Setup) -> Analysis[Tables]:
    """Three claims for each task, and the first two of them for each of the user's hypotheses."""
    captured, settings = setup.captures["circuit"], setup.settings_as(Settings)
    graph = Graph.model_validate(captured.attrs["graph"])
    sizes = Sizes(len(graph.sender_of), settings.share)
    parts = {task: part(captured, task) for task in task_names(setup)}
    measured = {}

    def record(id: str, found: Measurement, task: str, /, **details: object) -> None:
        found = replace(found, n=held_out_groups(parts[task]), details=details)
        measured[f"circuit.{id}"] = in_context(found, parts[task], setup, "circuit", task)

    for task, pairs in parts.items():
        if reason := too_weak(pairs, settings):
            for kind in ("enough", "needed", "stable"):
                record(f"{kind}.{task}", Measurement(untestable=reason), task)
            continue
        counts = {"size": sizes.judged, "edges": sizes.edges}
        record(f"enough.{task}", enough(pairs.sel(circuit=task)), task, **counts)
        record(f"needed.{task}", needed(pairs.sel(circuit=task)), task, **counts)
        record(f"stable.{task}", stable(pairs) if "in_both" in pairs else _ONE_GROUP, task, **counts)
    for name, hypothesis in hypotheses(setup.stimuli).items():
        pairs = parts[hypothesis.task]
        reason = too_weak(pairs, settings) or captured.attrs["unfit"].get(name)
        named = {
            "task": hypothesis.task.replace("_", " "),
            "size": len(hypothesis.heads or hypothesis.edges),
            "kind": "head" if hypothesis.heads else "edge",
        }
        for kind, measure in (("enough", enough), ("needed", needed)):
            found = Measurement(untestable=reason) if reason else measure(pairs.sel(circuit=name))
            record(f"own_{kind}.{name}", found, hypothesis.task, **named)
    return Analysis(measured, describe(graph, sizes, parts, setup), rows_of(parts))


def enough(captured: xr.Dataset) -> Measurement:
    """The circuit alone. It beats a random one by being nearer to the source's score, from either side."""

    def estimates(some: xr.Dataset) -> dict[str, Estimate]:
        return vars(ablated(some.alone.values, some))

    first, random = control_pairs(captured), captured.random_alone.values.mean(1)
    top, bottom = first.source.values.mean(), first.target.values.mean()
    test = against_draws(abs(first.alone.values.mean() - top), np.abs(random - top), smaller=True)
    control = replace(test, null=(random.mean() - bottom) / (top - bottom))
    return Measurement(estimates(captured), {"random": control}, retrial=retrial(estimates, captured))


def needed(captured: xr.Dataset) -> Measurement:
    """The model with the circuit's edges cut, on this task and on the pairs of the other that it does."""
    source, other_gaps = captured.other_source.values, (captured.other_source - captured.other_target).values
    done = (source > 0) & (other_gaps > 0)
    gates = {"other": int(done.sum())}
    if not done.any():
        return Measurement(gates=gates, untestable="The model does no pair of the other task.")
    elsewhere = clusters.ratio(
        (source - captured.other_without.values)[done], other_gaps[done], done.nonzero()[0]
    )

    def estimates(some: xr.Dataset) -> dict[str, Estimate]:
        lost = share_of_gap(judged(some).source.values - some.without.values, some)
        return {"lost": lost, "specific": _lead(lost, elsewhere)}

    first = control_pairs(captured)
    top = first.source.values.mean()
    test = against_draws(top - first.without.values.mean(), top - captured.random_without.values.mean(1))
    return Measurement(
        estimates(captured),
        {"random": replace(test, null=test.null / gaps(first).mean())},
        gates,
        readings={"elsewhere": elsewhere},
        retrial=retrial(estimates, captured),
    )


def stable(captured: xr.Dataset) -> Measurement:
    """The overlap of two circuits, with each edge weighed by its attribution on each held-out pair."""

    def shares(some: xr.Dataset) -> np.ndarray:
        # A circuit that does a pair's task carries at least its gap. Two that do not may share only noise.
        both, each = some.in_both.values, np.maximum(some.in_each.values, abs(gaps(judged(some))))
        return np.divide(both, each, out=np.zeros_like(both), where=each > 0).clip(0, 1)

    def estimates(some: xr.Dataset) -> dict[str, Estimate]:
        return {"shared": clusters.share(shares(some)[0], judged(some).group.values)}

    groups = judged(captured).group.values
    second, *random = (clusters.by_cluster(row, groups).mean() for row in shares(captured))
    return Measurement(
        estimates(captured),
        {"random": against_draws(second, random)},
        readings={"common": int(captured.edges_in_both)},
        retrial=retrial(estimates, captured),
    )


def _lead(own: Estimate, other: Estimate) -> Estimate:
    """One loss less another, from separate pairs, so that their margins add in quadrature.

    A task can lose no more than its whole gap. Otherwise a cut that wrecks both could lead by overshooting.
    """
    first, second = min(own.value, 1), min(other.value, 1)

    def ends(of_own: Interval | None, of_other: Interval | None) -> Interval | None:
        if of_own is None or of_other is None:
            return None
        margins = np.hypot(np.minimum(of_own, 1) - first, np.minimum(of_other, 1)[::-1] - second)
        return first - second - float(margins[0]), first - second + float(margins[1])

    return Estimate(
        first - second, ends(own.interval, other.interval), ends(own.bounds, other.bounds), own.items
    )
