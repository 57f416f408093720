"""Making a run, once all that was asked of it has been checked."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from caseback.errors import CasebackError, FallbackWarning
from caseback.model.model import Model
from caseback.network import memory
from caseback.network.loading import checked_device
from caseback.report.saved import Run
from caseback.runs import resume, room
from caseback.runs.footprint import Architecture, costs, crowding
from caseback.runs.job import Job
from caseback.runs.models import Models
from caseback.runs.progress import log
from caseback.runs.request import Request
from caseback.store.folder import Folder
from caseback.store.setup import Shape


def make(model: Any, request: Request, folder: Folder) -> Run:
    """Capture what `folder` lacks, and write the findings and the page."""
    # A study refuses bad stimuli when it counts them, which it can do before any weights are loaded.
    costs(request.studies, request.plan, Shape(blocks=12, heads=12, unembedding=0.5, guessed=True))
    if isinstance(model, Model) and (keywords := ", ".join(request.loading)):
        raise CasebackError(f"The model is already loaded, so pass {keywords} to caseback.load.")
    if room.is_named(model) and request.cluster is None and request.loading.get("dtype") is None:
        free = memory.free_bytes(checked_device(request.loading.get("device")))
        if why := crowding(Architecture.of(room.source(model, request)), request.studies, request.plan, free):
            warnings.warn(why, FallbackWarning, stacklevel=3)
            lowered = request.loading | {"dtype": "bfloat16"}
            request = replace(request, loading=lowered, fallbacks=[*request.fallbacks, why])
    count = request.workers or room.suitable_workers(model, request)
    models, workers = Models(model, request, count), None
    with ExitStack() as stack:
        if request.cluster is not None or count > 1:
            from caseback.runs.sharing import Workers  # One process does without Dask.

            workers = Workers(models, request, count, stack)
        survey = (workers or models).survey()
        stack.enter_context(folder.locked())
        job = Job(request, survey, folder)
        with job.meter.showing():
            for captures in job.rounds():
                workers.capture(captures, job) if workers else job.capture_here(captures, models)
        log.info("Writing the findings and the page.")
        return resume.finish(job.work, job.draft.publish(job.manifest), job.keys)
