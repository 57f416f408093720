"""The manifest with which a run begins. It names a model as typed, and no folder beyond that."""

import os
from importlib.metadata import version
from pathlib import Path

from caseback.errors import without_folders
from caseback.model.record import ModelRecord
from caseback.planning.rechecking import built_in_digests
from caseback.runs.models import Survey
from caseback.runs.request import Request
from caseback.store.manifest import Manifest
from caseback.store.work import Work


def first_manifest(request: Request, survey: Survey, work: Work) -> Manifest:
    """Of this run alone. It keeps an earlier run's tuning, and its chat frames, which may hold a date."""
    records = {role: _as_recorded(record) for role, record in survey.records.items()}
    model, base, tuning, plan = records["model"], records.get("base"), survey.tuning, request.plan
    for earlier in filter(None, (work.begun(), work.run.earlier_run())):
        model, base = model.with_frame_of(earlier.model), base and base.with_frame_of(earlier.base or base)
        tuning = earlier.tuning if model.is_like(earlier.model) else tuning
    return Manifest(
        caseback=version("caseback"),
        model=model,
        base=base,
        twin_seed=survey.twin_seed if "twin" in plan.roles else None,
        tuning=tuning,
        plan=plan,
        plan_hash=plan.digest,
        built_in=built_in_digests(plan),
        fallbacks=dict.fromkeys(plan.studies, request.fallbacks) if request.fallbacks else {},
    )


def place_of(name: str) -> Path:
    """Where a model's name leads, if it is a folder's."""
    return Path(os.path.normpath(Path.cwd() / os.path.expanduser(name)))  # noqa: PTH111 (pathlib's can raise)


def _as_recorded(record: ModelRecord) -> ModelRecord:
    checks = [
        {key: without_folders(value) if isinstance(value, str) else value for key, value in check.items()}
        for check in record.checks
    ]
    name, path, home = record.name, Path(record.name), Path.home()
    passes_home = path.is_absolute() or (".." in path.parts and home.name in path.parts)
    if passes_home and home.name and place_of(name).is_relative_to(home):
        name = str("~" / place_of(name).relative_to(home))
    return record.model_copy(update={"name": name, "checks": checks})
