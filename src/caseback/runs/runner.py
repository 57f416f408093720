"""Running a plan on a model."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caseback.claims.plan import Plan
from caseback.errors import CasebackError
from caseback.inputs.plans import PlanFile, read_plan
from caseback.inputs.text import DEFAULT_TEXT
from caseback.model.load import load
from caseback.model.model import Model
from caseback.planning import catalogue
from caseback.report.saved import Run
from caseback.runs import resume
from caseback.runs.job import Job
from caseback.runs.local import Local
from caseback.runs.progress import Meter
from caseback.store.folder import Folder
from caseback.store.setup import Setup, Shape
from caseback.studies.study import capture_names

if TYPE_CHECKING:
    from caseback.runs.cluster import Cluster

_ANY_SHAPE = Shape(blocks=12, heads=12, unembedding=0.5)


def run(
    model: Any,
    studies: Iterable[str] | str | None = None,
    out: str | os.PathLike | None = None,
    *,
    quick: bool = False,
    seed: int = 0,
    plan: str | os.PathLike | Mapping[str, Any] | None = None,
    facts: str | os.PathLike | None = None,
    text: str | os.PathLike | None = None,
    progress: bool = True,
    cluster: str | None = None,
    **loading: Any,
) -> Run:
    """Run studies or suites (by default, all) and write the findings and the page to the folder `out`.

    `model` is a Model, or anything that `caseback.load` takes, with its keywords. Given by name, it leaves
    memory before its twin is built. Captures already in `out` are reused if their inputs are unchanged.
    A study that raises is recorded in `Run.failed`, and the others go on.

    `plan` is a plan file, or the same tables as a dict. `facts` and `text` are files of the user's own.
    `cluster` is the address of a Dask scheduler, whose workers then load the model and do the capturing.
    """
    if out is None:
        raise CasebackError("A run needs a folder to write to: pass out=.")
    if isinstance(model, Model) and loading:
        raise CasebackError(f"The model is already loaded, so pass {', '.join(loading)} to caseback.load.")
    folder, written = Folder(Path(out)), read_plan(plan, facts=facts, text=text)
    names = resume.with_dependents(chosen_studies(studies, written, facts), folder.earlier_run())
    planned = catalogue.make_plan(names, quick=quick, seed=seed, plan=written)
    costs(planned, _ANY_SHAPE, done=())  # A study refuses bad stimuli here, before any weights are loaded.
    with ExitStack() as stack:
        capturer: Local | Cluster
        if cluster is None:
            capturer = Local(model if isinstance(model, Model) else load(model, seed=seed, **loading), seed)
        else:
            from caseback.runs.cluster import connected  # Dask is an extra.

            capturer = stack.enter_context(connected(cluster, model, loading | {"seed": seed}, progress))
        profile = capturer.profile
        keys = resume.capture_keys(profile.record, planned)
        stack.enter_context(folder.locked())
        manifest = resume.starting_manifest(folder, profile.record, planned, keys, profile.tuning)
        if any(study.twin for study in manifest.plan.studies.values()):
            manifest = manifest.model_copy(update={"twin_seed": profile.twin_seed})
        folder.save(manifest)
        meter = Meter(costs(planned, profile.shape, done=manifest.captures), progress)
        with meter.bar:
            capturer.capture(Job(folder, manifest, planned, keys, written.text or DEFAULT_TEXT, meter))
        finished = Run(folder.path)
        finished.publish()
    return finished


def chosen_studies(studies: Iterable[str] | str | None, plan: PlanFile, facts: object) -> list[str]:
    """Those asked for, or else the plan's. Facts that are given beside them must not go unread."""
    names = catalogue.select(studies or plan.studies)
    if facts and "facts" not in names:
        raise CasebackError(f"Only the study 'facts' reads {facts}. Add it with --study facts.")
    return names


def costs(plan: Plan, shape: Shape, done: Iterable[str]) -> dict[str, float]:
    return {
        capture: catalogue.find(name).module("capture").cost(Setup(study), shape)
        for name, study in plan.studies.items()
        for capture in capture_names(name, study)
        if capture not in done
    }
