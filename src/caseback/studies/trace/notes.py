"""The heads and MLPs to mark on the stack, the tasks that the model fails, and each claim's own pairs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis
from caseback.studies.task_notes import TaskClaim, task_notes
from caseback.studies.trace.tables import Tables


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """A set is marked on the stack only if it is shown to carry its task."""
    claims, landmarks = {}, []
    for name, task in analysis.tables.tasks.items():
        ids = {key: f"trace.{key}.{name}" for key in ("heads", "neurons")}
        ids |= {f"named.{key}": f"trace.named.{key}" for key in task.named}
        for key, id in ids.items():
            patched = {"score when patched": task.pairs[f"{key}_patched"].values} if key in task.sets else {}
            claims[id] = TaskClaim(name, task.pairs, patched)
        if findings[id := ids["heads"]].verdict == "supported":
            landmarks.append(
                Landmark(id, f"Heads for {name.replace('_', ' ')}", heads=task.sets["heads"].members)
            )
        if findings[id := ids["neurons"]].verdict == "supported":
            ((block, _),) = Counter(member.block for member in task.sets["neurons"].members).most_common(1)
            landmarks.append(Landmark(id, f"Most neurons for {name.replace('_', ' ')}", mlps=[block]))
    return replace(task_notes(claims, findings), landmarks=landmarks)
