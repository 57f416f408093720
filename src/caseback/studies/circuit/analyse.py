"""Is the circuit enough, is it needed, and do other pairs lead to the same one?"""

from dataclasses import replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import clusters
from caseback.maths.nulls import against_draws
from caseback.store.setup import Setup
from caseback.studies.circuit.design import Settings, Sizes, too_weak
from caseback.studies.circuit.hypotheses import hypotheses
from caseback.studies.circuit.tables import Tables, ablated, describe, rows_of
from caseback.studies.study import Analysis
from caseback.tasks.captures import part
from caseback.tasks.judging import gates, held_out_groups, judged, share_of_gap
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

    def record(id: str, found: Measurement, captured: xr.Dataset, **details: object) -> None:
        groups = held_out_groups(captured)
        measured[f"circuit.{id}"] = replace(found, gates=gates(captured), n=groups, details=details)

    for task, pairs in parts.items():
        if reason := too_weak(pairs, settings):
            for kind in ("enough", "needed", "stable"):
                record(f"{kind}.{task}", Measurement(untestable=reason), pairs)
            continue
        counts = {"size": sizes.judged, "edges": sizes.edges}
        record(f"enough.{task}", enough(pairs.sel(circuit=task)), pairs, **counts)
        record(f"needed.{task}", needed(pairs.sel(circuit=task)), pairs, **counts)
        record(f"stable.{task}", stable(pairs) if "in_both" in pairs else _ONE_GROUP, pairs, **counts)
    for name, hypothesis in hypotheses(setup.stimuli).items():
        pairs = parts[hypothesis.task]
        reason = too_weak(pairs, settings) or captured.attrs["unfit"].get(name)
        named = {
            "size": len(hypothesis.heads or hypothesis.edges),
            "kind": "head" if hypothesis.heads else "edge",
        }
        for kind, measure in (("enough", enough), ("needed", needed)):
            found = Measurement(untestable=reason) if reason else measure(pairs.sel(circuit=name))
            record(f"own_{kind}.{name}", found, pairs, task=hypothesis.task.replace("_", " "), **named)
    return Analysis(measured, describe(graph, sizes, parts), rows_of(parts))


def enough(captured: xr.Dataset) -> Measurement:
    """The circuit alone. It beats a random one by being nearer to the source's score, from either side."""
    held, first = judged(captured), _control_pairs(captured)
    alone, source, target = captured.alone.values, held.source.values, held.target.values
    result = ablated(alone, captured)
    estimates = {"faithfulness": result.faithfulness, "error": result.error}
    random = captured.random_alone.values.mean(1)
    top, bottom = source[first].mean(), target[first].mean()
    test = against_draws(abs(alone[first].mean() - top), np.abs(random - top), smaller=True)
    return Measurement(estimates, {"random": replace(test, null=(random.mean() - bottom) / (top - bottom))})


def needed(captured: xr.Dataset) -> Measurement:
    """The model with the circuit's edges cut, and no others."""
    held, first = judged(captured), _control_pairs(captured)
    without, source, target = captured.without.values, held.source.values, held.target.values
    top, bottom = source[first].mean(), target[first].mean()
    test = against_draws(top - without[first].mean(), top - captured.random_without.values.mean(1))
    control = replace(test, null=test.null / (top - bottom))
    return Measurement({"lost": share_of_gap(source - without, captured)}, {"random": control})


def stable(captured: xr.Dataset) -> Measurement:
    """The overlap of two circuits, with each edge weighed by its attribution on each held-out pair."""
    both, each, groups = captured.in_both.values, captured.in_each.values, judged(captured).group.values
    # On a pair where neither circuit carries anything, they share nothing.
    shares = np.divide(both, each, out=np.zeros_like(both), where=each > 0).clip(0, 1)
    second, *random = (clusters.by_cluster(row, groups).mean() for row in shares)
    return Measurement(
        {"shared": clusters.share(shares[0], groups)},
        {"random": against_draws(second, random)},
        readings={"common": int(captured.edges_in_both)},
    )


def _control_pairs(captured: xr.Dataset) -> slice:
    """The held-out pairs on which random circuits ran. The circuit is compared with them on those alone."""
    return slice(captured.sizes["control_pair"])
