"""What a task's page says first, the heads and MLPs to mark on the stack, and each claim's own pairs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from caseback.claims.findings import Finding
from caseback.formats import counted, listed, number
from caseback.store.setup import Setup
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis
from caseback.studies.task_notes import TaskClaim, fails, task_notes
from caseback.studies.trace.tables import Tables, TaskTables, UnitSet

_HEADS_NAMED, _NEURONS_NAMED = 8, 3  # in the opening


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """A set is marked on the stack only if it is shown to carry its task."""
    claims, landmarks, opening = {}, [], {}
    for name, task in analysis.tables.tasks.items():
        ids = {key: f"trace.{key}.{name}" for key in ("heads", "neurons")}
        ids |= {f"named.{key}": f"trace.named.{key}" for key in task.named}
        for key, id in ids.items():
            patched = {"score when patched": task.pairs[f"{key}_patched"].values} if key in task.sets else {}
            claims[id] = TaskClaim(name, task.pairs, patched)
        heads, neurons = findings[ids["heads"]], findings[ids["neurons"]]
        if heads.verdict == "supported":
            label = f"Heads that carry {task.overview.called}"
            landmarks.append(Landmark(heads.id, label, heads=task.sets["heads"].members))
        if neurons.verdict == "supported":
            landmarks.append(_most_neurons(neurons.id, task.sets["neurons"], task.overview.called))
        if task.overview.used:
            opening[heads.id] = " ".join(_answer(task, heads, neurons))
    return replace(task_notes(claims, findings, setup), landmarks=landmarks, opening=opening)


def _most_neurons(id: str, neurons: UnitSet, called: str) -> Landmark:
    """The fewest blocks that hold over half of them."""
    blocks, held = [], 0
    for block, count in Counter(member.block for member in neurons.members).most_common():
        if 2 * held <= len(neurons.members):
            blocks.append(block)
            held += count
    return Landmark(
        id, f"{number(held)} of the {counted(len(neurons.members), 'neuron')} for {called}", mlps=blocks
    )


def _answer(task: TaskTables, heads: Finding, neurons: Finding) -> Iterator[str]:
    """Whether the model does the task and, if that could be judged, with which heads and neurons."""
    seen = task.overview
    verb = "does not do" if fails(heads) else "does"
    yield f"The model {verb} {seen.called}:"
    yield f"it prefers the right answer to the wrong one in {seen.right} of {counted(seen.used, 'pair')}."
    if seen.apart < seen.right:
        yield f"It tells the source from the target in {seen.apart}."
    if seen.offered > seen.used:
        yield f"This run uses {seen.sample}."
    if heads.verdict != "untestable":
        yield f"{_lead(heads, 'heads')} {_listed(task.sets['heads'].names, _HEADS_NAMED)}."
    if neurons.verdict != "untestable":
        yield f"{_lead(neurons, 'neurons')} {_listed(task.sets['neurons'].neuron_names, _NEURONS_NAMED)}."


def _lead(finding: Finding, units: str) -> str:
    if finding.verdict == "supported":
        return f"The {units} that carry it are"
    doubt = "do not carry it" if finding.verdict == "refuted" else "were not shown to carry it"
    return f"The strongest {units}, which {doubt} by themselves, are"


def _listed(names: Sequence[str], most: int) -> str:
    return listed(names if len(names) <= most + 1 else [*names[:most], f"{number(len(names) - most)} others"])
