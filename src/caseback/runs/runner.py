"""Running a plan on a model."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caseback.errors import CasebackError
from caseback.inputs.plans import PlanSource
from caseback.model.load import load
from caseback.model.model import Model
from caseback.planning import catalogue
from caseback.report.saved import Run
from caseback.runs import resume
from caseback.runs.job import Job
from caseback.runs.local import Local
from caseback.runs.progress import Meter
from caseback.runs.request import costs, refuse_bad_stimuli, requested
from caseback.store.folder import Folder

if TYPE_CHECKING:
    from caseback.runs.cluster import Cluster


def run(
    model: Any,
    studies: Iterable[str] | str | None = None,
    out: str | os.PathLike | None = None,
    *,
    quick: bool = False,
    seed: int = 0,
    plan: PlanSource | None = None,
    text: str | os.PathLike | None = None,
    progress: bool = True,
    cluster: str | None = None,
    **options: Any,
) -> Run:
    """Run studies or suites (by default, all) and write the findings and the page to the folder `out`.

    `model` is a Model, or anything that `caseback.load` takes, with its keywords. Given by name, it leaves
    memory before its twin is built. Captures already in `out` are reused if their inputs are unchanged.
    A study that raises is recorded in `Run.failed`, and the others go on.

    `plan` is a plan file, or the same tables as a dict. `text` is a file of ordinary text. Each file that a
    study declares is a keyword too, named as its flag in `caseback run --help`.
    `cluster` is the address of a Dask scheduler, whose workers then load the model and do the capturing.
    """
    if out is None:
        raise CasebackError("A run needs a folder to write to: pass out=.")
    folder, request = Folder(Path(out)), requested(studies, plan, text, options)
    loading = request.loading
    if isinstance(model, Model) and loading:
        raise CasebackError(f"The model is already loaded, so pass {', '.join(loading)} to caseback.load.")
    names = resume.with_dependents(request.studies, folder.earlier_run())
    planned = catalogue.make_plan(names, quick=quick, seed=seed, plan=request.plan)
    refuse_bad_stimuli(planned)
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
            capturer.capture(Job(folder, manifest, planned, keys, request.plan.text, meter))
        finished = Run(folder.path)
        finished.publish()
    return finished
