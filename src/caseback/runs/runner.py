"""Running a plan on a model."""

import gc
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from caseback.claims.plan import Plan
from caseback.errors import CasebackError, UnsupportedError, describe_failure
from caseback.inputs.plans import PlanFile, read_plan
from caseback.inputs.text import DEFAULT_TEXT
from caseback.model.identity import describe
from caseback.model.model import Model, load
from caseback.runs import resume
from caseback.runs.folder import Folder
from caseback.runs.manifest import Manifest
from caseback.runs.progress import Meter
from caseback.runs.saved import Run
from caseback.studies import catalogue
from caseback.studies.study import Setup, Shape, capture_names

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
    **loading: Any,
) -> Run:
    """Run studies or suites (by default, all) and write the findings and the page to the folder `out`.

    `model` is a Model, or anything that `caseback.load` takes, with its keywords. Given by name, it leaves
    memory before its twin is built. Captures already in `out` are reused if their inputs are unchanged.
    A study that raises is recorded in `Run.failed`, and the others go on.

    `plan` is a plan file, or the same tables as a dict. `facts` and `text` are files of the user's own.
    """
    if out is None:
        raise CasebackError("A run needs a folder to write to: pass out=.")
    if isinstance(model, Model) and loading:
        raise CasebackError(f"The model is already loaded, so pass {', '.join(loading)} to caseback.load.")
    folder, written = Folder(Path(out)), read_plan(plan, facts=facts, text=text)
    names = resume.with_dependents(chosen_studies(studies, written, facts), folder.earlier_run())
    planned = catalogue.make_plan(names, quick=quick, seed=seed, plan=written)
    costs(planned, _ANY_SHAPE, done=())  # A study refuses bad stimuli here, before any weights are loaded.
    if not isinstance(model, Model):
        model = load(model, seed=seed, **loading)
    record = describe(model)
    keys = resume.capture_keys(record, planned)
    with folder.locked():
        manifest = resume.starting_manifest(folder, record, planned, keys)
        if any(study.twin for study in manifest.plan.studies.values()):
            manifest = manifest.model_copy(update={"twin_seed": model.twin_seed(seed)})
        folder.save(manifest)
        shape = Shape(model.blocks, model.heads, model.network.unembedding_share)
        meter = Meter(costs(planned, shape, done=manifest.captures), progress)
        job = _Job(folder, manifest, keys, written.text or DEFAULT_TEXT, meter)
        with meter.bar:
            for name in planned.studies:
                job.capture(name, name, lambda: model)
            make_twin = cache(model.twin_maker(seed))
            model = None
            gc.collect()
            for name in (name for name, study in planned.studies.items() if study.twin):
                job.capture(name, f"{name}.twin", make_twin)
            del make_twin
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


@dataclass
class _Job:
    folder: Folder
    manifest: Manifest
    keys: dict[str, str]
    text: Path
    meter: Meter

    def capture(self, study: str, name: str, get_model: Callable[[], Model]) -> None:
        if name in self.manifest.captures:
            self.meter.say(name, "reused")
            return
        with self.meter.capturing(name):
            outcome = self.attempt(study, name, get_model)
        self.meter.say(name, outcome)

    def attempt(self, study: str, name: str, get_model: Callable[[], Model]) -> str:
        manifest, plan = self.manifest, self.manifest.plan.studies[study]
        for earlier in (*plan.needs, study):
            if why := manifest.unsupported.get(earlier):
                return self.note("unsupported", study, why)
            if why := manifest.failed.get(earlier):
                return self.note(
                    "failed", study, why if earlier == study else f"It needs {earlier}, which failed."
                )
        captures = {need: self.folder.read_capture(need, manifest.captures[need]) for need in plan.needs}
        module = catalogue.find(study).module("capture")
        measure = module.capture if name == study else getattr(module, "capture_twin", module.capture)
        try:
            model = get_model()
            with model.engine.reporting(self.meter.advance):
                dataset = measure(model, Setup(plan, captures, self.text))
        except UnsupportedError as error:
            return self.note("unsupported", study, str(error))
        except Exception as error:  # One study's fault must not cost the others their results.
            return self.note("failed", study, describe_failure(error))
        self.note("captures", name, self.folder.write_capture(name, self.keys[name], dataset))
        return "captured"

    def note(self, field: str, name: str, value: Any) -> str:
        """Add an entry to the manifest and save it at once, so that a run killed later loses nothing."""
        self.manifest = self.manifest.model_copy(
            update={field: getattr(self.manifest, field) | {name: value}}
        )
        self.folder.save(self.manifest)
        return field
