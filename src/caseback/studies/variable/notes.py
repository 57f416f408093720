"""The depth of each variable, the tasks that the model fails, and each claim's own pairs."""

from collections.abc import Mapping
from dataclasses import replace

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis
from caseback.studies.task_notes import TaskClaim, task_notes
from caseback.studies.variable.tables import Swaps, Tables


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """A variable is marked on the stack only if it is found."""
    claims, landmarks = {}, []
    for name, task in analysis.tables.tasks.items():
        id, results = f"variable.found.{name}", {}
        if task.counted:
            swaps = Swaps(task.pairs)
            results = {
                "score when swapped": swaps.trained,
                "counted": swaps.counted,
                "follows": swaps.follows(swaps.trained),
            }
        claims[id] = TaskClaim(name, task.pairs, results)
        if findings[id].verdict == "supported":
            label = f"A variable for {task.overview.called}"
            landmarks.append(Landmark(id, label, at=[task.pairs.depth.item()], axis="depth"))
    return replace(task_notes(claims, findings, setup), landmarks=landmarks)
