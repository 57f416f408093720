"""What a run or a dry run is asked to do: the studies, the plan and the user's files."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from caseback.claims.plan import Plan
from caseback.errors import CasebackError
from caseback.inputs.plans import PlanFile, PlanSource, read_plan
from caseback.planning import catalogue
from caseback.planning.discovery import flag
from caseback.store.setup import Setup, Shape
from caseback.studies.study import capture_names

LoadOptions = dict[str, Any]  # keywords of `caseback.load`

_ANY_SHAPE = Shape(blocks=12, heads=12, unembedding=0.5)


@dataclass(frozen=True)
class Request:
    """A run's arguments, sorted by what they are for."""

    studies: list[str]
    plan: PlanFile
    loading: LoadOptions


def requested(
    studies: Iterable[str] | str | None,
    plan: PlanSource | None,
    text: str | os.PathLike | None,
    options: Mapping[str, Any],
) -> Request:
    """`options` are the files that studies declare, and the keywords of `caseback.load`."""
    readers = catalogue.readers()
    files = {name: path for name, path in options.items() if name in readers}
    loading = {name: value for name, value in options.items() if name not in readers}
    written = read_plan(plan).with_files({"text": text, **files})
    chosen = catalogue.select(studies or written.studies)
    for name, path in files.items():
        if path is not None and set(readers[name]).isdisjoint(chosen):
            reader = readers[name][0]
            raise CasebackError(
                f"No study that is asked for reads {flag(name)} {path}. Add one with --study {reader}."
            )
    return Request(chosen, written, loading)


def costs(plan: Plan, shape: Shape, done: Iterable[str]) -> dict[str, float]:
    """By capture that is not `done`, the study's own estimate, in tokens through the whole stack."""
    estimates = {}
    for name, study in plan.studies.items():
        module = catalogue.find(name).module("capture")
        for capture in capture_names(name, study):
            if capture not in done:
                cost = module.cost if capture == name else getattr(module, "cost_twin", module.cost)
                estimates[capture] = cost(Setup(study), shape)
    return estimates


def refuse_bad_stimuli(plan: Plan) -> None:
    """Let each study refuse its stimuli before any weights are loaded, as it does when it counts them."""
    costs(plan, _ANY_SHAPE, done=())
