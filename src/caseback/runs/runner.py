"""Running a plan on a model."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from caseback.errors import CasebackError
from caseback.inputs import arguments
from caseback.inputs.plans import PlanSource
from caseback.model.load import load
from caseback.model.model import Model
from caseback.model.record import ModelRecord
from caseback.planning.rechecking import built_in_digests
from caseback.report.saved import Run
from caseback.runs import resume
from caseback.runs.capturing import Profile
from caseback.runs.job import Job
from caseback.runs.local import Local
from caseback.runs.progress import Meter
from caseback.runs.request import LoadOptions, Request, costs, refuse_bad_stimuli, requested
from caseback.store import replacing
from caseback.store.folder import Folder
from caseback.store.manifest import Manifest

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
    A study that raises is recorded in `Run.failed`, and the others go on. A finished run in `out`
    stands until this one is whole.

    `plan` is a plan file, or the same tables as a dict. `text` is a file of ordinary text. Each file that a
    study declares is a keyword too, named as its flag in `caseback run --help`.
    `cluster` is the address of a Dask scheduler, whose workers then load the model and do the capturing.
    """
    if out is None:
        raise CasebackError("A run needs a folder to write to: pass out=.")
    folder, progress = Folder(arguments.path(out, "out")), arguments.switch(progress, "progress")
    if replacing.is_being_replaced(folder):
        with folder.locked():
            replacing.finish_replacing(folder)
    earlier = folder.earlier_run()
    with ExitStack() as stack:
        given = {"text": text, **options}
        request = stack.enter_context(
            requested(studies, plan, quick, seed, given, earlier.plan if earlier else None)
        )
        refuse_bad_stimuli(request.plan)
        capturer = stack.enter_context(_capturer(model, request, cluster, progress))
        stack.enter_context(folder.locked())
        record = resume.with_earlier_frame(capturer.profile.record, folder)
        keys = resume.capture_keys(record, request.plan)
        working, manifest = resume.begin(folder, _manifest(record, capturer.profile, request), keys)
        meter = Meter(costs(request.plan, capturer.profile.shape, done=manifest.captures), progress)
        with meter.bar:
            capturer.capture(Job(working, manifest, request.plan, keys, request.text, meter))
        return resume.finish(folder, working)


def _capturer(
    model: Any, request: Request, cluster: str | None, progress: bool
) -> AbstractContextManager["Local | Cluster"]:
    if isinstance(model, Model) and request.loading:
        raise CasebackError(
            f"The model is already loaded, so pass {', '.join(request.loading)} to caseback.load."
        )
    loading: LoadOptions = request.loading | {"seed": request.seed}
    if cluster is None:
        return nullcontext(Local(model if isinstance(model, Model) else load(model, **loading), request.seed))
    from caseback.runs.cluster import connected  # Dask is an extra.

    return connected(cluster, model, loading, progress)


def _manifest(record: ModelRecord, profile: Profile, request: Request) -> Manifest:
    """The manifest of this run alone, before anything is captured."""
    plan = request.plan
    return Manifest(
        caseback=version("caseback"),
        model=record,
        twin_seed=profile.twin_seed if any(study.twin for study in plan.studies.values()) else None,
        tuning=profile.tuning,
        plan=plan,
        plan_hash=plan.digest,
        built_in=built_in_digests(plan),
        fallbacks=dict.fromkeys(plan.studies, request.fallbacks) if request.fallbacks else {},
    )
