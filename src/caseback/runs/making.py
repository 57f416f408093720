"""Making a run, once all that was asked of it has been checked."""

import os
import warnings
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from caseback.errors import CasebackError, FallbackWarning
from caseback.model.load import load
from caseback.model.model import Model
from caseback.model.record import ModelRecord
from caseback.network import memory
from caseback.network.loading import checked_device
from caseback.network.source import Source
from caseback.planning.rechecking import built_in_digests
from caseback.report.draft import Draft
from caseback.report.saved import Run
from caseback.runs import processes, resume
from caseback.runs.capturing import Profile
from caseback.runs.costs import costs, refuse_bad_stimuli
from caseback.runs.footprint import Architecture, crowding
from caseback.runs.job import Job
from caseback.runs.local import Local
from caseback.runs.progress import Meter, log
from caseback.runs.recording import as_recorded
from caseback.runs.request import LoadOptions, Request
from caseback.runs.sharing import Sharing
from caseback.store.folder import Folder
from caseback.store.manifest import Manifest


def make(
    model: Any, request: Request, folder: Folder, cluster: str | None, workers: int | None, progress: bool
) -> Run:
    """Capture what `folder` lacks, and write the findings and the page."""
    refuse_bad_stimuli(request.studies, request.plan)
    if isinstance(model, str | os.PathLike) and cluster is None and request.loading.get("dtype") is None:
        request = _with_room_to_work(os.fspath(model), request)
    with ExitStack() as stack:
        capturer = stack.enter_context(_capturer(model, request, cluster, workers, progress))
        stack.enter_context(folder.locked())
        profile = capturer.profile
        record = resume.with_earlier_frame(as_recorded(profile.record, model), folder)
        keys = resume.capture_keys(record, request.studies, request.plan)
        afresh = {
            keys[capture]
            for name, study in request.studies.items()
            if not study.reusable
            for capture in request.plan.studies[name].captures(name)
        }
        working, manifest = resume.begin(folder, _manifest(record, profile, request), keys, afresh)
        meter = Meter(
            costs(request.studies, request.plan, profile.shape, record.engine, done=manifest.captures),
            progress,
        )
        draft = Draft(working, request.studies, earlier=folder)
        with meter.bar:
            job = Job(
                working,
                manifest,
                request.studies,
                request.plan,
                keys,
                request.text,
                meter,
                draft,
                profile.twin_place,
            )
            capturer.capture(job)
        log.info("Writing the findings and the page.")
        return resume.finish(folder, working, draft)


def _with_room_to_work(name: str, request: Request) -> Request:
    """The request, in bfloat16 if float32 would leave a study too little memory."""
    options, trust = request.loading, request.loading.get("trust_remote_code", False)
    model = Architecture.of(Source(name, options.get("revision"), trust).config(), trust)
    if not (
        why := crowding(
            model, request.studies, request.plan, memory.free_bytes(checked_device(options.get("device")))
        )
    ):
        return request
    warnings.warn(why, FallbackWarning, stacklevel=4)
    return replace(request, loading=options | {"dtype": "bfloat16"}, fallbacks=[*request.fallbacks, why])


def _capturer(
    model: Any, request: Request, cluster: str | None, workers: int | None, progress: bool
) -> AbstractContextManager[Local | Sharing]:
    if isinstance(model, Model) and request.loading:
        raise CasebackError(
            f"The model is already loaded, so pass {', '.join(request.loading)} to caseback.load."
        )
    loading: LoadOptions = request.loading | {"seed": request.seed}
    if cluster is not None:
        from caseback.runs.cluster import connected  # Dask is an extra.

        return connected(cluster, model, loading, progress)
    if (count := workers or processes.suitable_count(model, loading, len(request.plan.studies))) > 1:
        return processes.started(count, model, loading, "twin" in request.plan.roles)
    is_held = not isinstance(model, str | os.PathLike)
    loaded = model if isinstance(model, Model) else load(model, **loading)
    return nullcontext(Local(loaded, request.seed, is_held))


def _manifest(record: ModelRecord, profile: Profile, request: Request) -> Manifest:
    """The manifest of this run alone, before anything is captured."""
    plan = request.plan
    return Manifest(
        caseback=version("caseback"),
        model=record,
        twin_seed=profile.twin_seed if "twin" in plan.roles else None,
        tuning=profile.tuning,
        plan=plan,
        plan_hash=plan.digest,
        built_in=built_in_digests(plan),
        fallbacks=dict.fromkeys(plan.studies, request.fallbacks) if request.fallbacks else {},
    )
