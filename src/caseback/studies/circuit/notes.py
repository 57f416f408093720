"""The circuit's place in the picture of the model, and the pairs behind each claim."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.circuit.hypotheses import hypotheses
from caseback.studies.circuit.tables import Tables
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis
from caseback.studies.task_notes import TaskClaim, task_notes
from caseback.tasks.captures import part


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """A circuit is marked by the senders of its strongest edges, whatever the verdict."""
    claims = {}
    about = {name: hypothesis.task for name, hypothesis in hypotheses(setup.stimuli).items()}
    for id, claim in setup.claims.items():
        name = str(claim.subject)
        task = about.get(name, name)
        captured = part(setup.captures["circuit"], task)
        claims[id] = TaskClaim(task, captured, _results(captured, id, name))
    return replace(task_notes(claims, findings, setup), landmarks=list(_landmarks(analysis.tables)))


def _results(captured: xr.Dataset, id: str, name: str) -> dict[str, np.ndarray]:
    """[held-out pair], by heading: what was measured for the claim `id` about the circuit `name`."""
    if "circuit" not in captured or name not in captured.circuit:
        return {}
    if id != f"circuit.stable.{name}":
        tested = captured.sel(circuit=name)
        return {"circuit alone": tested.alone.values, "circuit cut": tested.without.values}
    if "in_both" not in captured:
        return {}
    return {
        "attribution of shared edges": captured.in_both.values[0],
        "of a whole circuit": captured.in_each.values[0],
    }


def _landmarks(tables: Tables) -> Iterator[Landmark]:
    for task, circuit in tables.circuits.items():
        strongest = circuit.strongest(tables.sizes.judged)
        senders = sorted(set(strongest.sender), key=tables.graph.senders.index)
        heads = [(node.block, node.head) for node in senders if node.head is not None]
        mlps = [node.block for node in senders if node.kind == "mlp"]
        if heads or mlps:
            label = f"Senders of the {len(strongest)} strongest edges for {tables.pairs[task].called}"
            yield Landmark(f"circuit.enough.{task}", label, heads=heads, mlps=mlps)
