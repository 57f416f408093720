"""What a run or a dry run is asked to do: the studies, the plan, the user's files and who does the work."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from caseback.claims.plan import Plan
from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs import arguments
from caseback.inputs.checking import nearest
from caseback.inputs.files import noting_fallbacks
from caseback.inputs.plans import PlanSource, read_plan, read_registration
from caseback.inputs.text import private_copy
from caseback.model.options import KEYWORDS, check_options, check_placement
from caseback.planning import catalogue
from caseback.planning.discovery import flag
from caseback.store.setup import Setup
from caseback.studies.study import Study

MOST_WORKERS = 60  # Windows cannot wait on more processes.
_RUN = ("studies", "out", "quick", "plan", "registration", "text", "base", "progress", "cluster", "workers")


class ExploratoryWarning(CasebackWarning):
    """A claim is not as it was registered. The command lists these beside its verdicts instead."""


@dataclass(frozen=True)
class Request:
    """A run's arguments, checked, and its files, read."""

    studies: dict[str, Study]
    plan: Plan
    seed: int
    text: Path  # which nothing else changes while the run lasts
    loading: dict[str, Any]  # keywords of `caseback.load`
    fallbacks: list[str]  # about files that are not UTF-8, and a dtype that was lowered for the plan
    base: Any  # a name, a folder or a loaded model
    cluster: str | None
    workers: int | None  # processes of this machine, or None to have that chosen
    progress: bool


@contextmanager
def requested(
    studies: catalogue.Asked,
    earlier: Plan | None,
    /,
    plan: PlanSource | None = None,
    registration: str | os.PathLike | None = None,
    quick: bool = False,
    seed: int = 0,
    base: Any = None,
    cluster: str | None = None,
    workers: int | None = 1,
    progress: bool = True,
    **options: Any,
) -> Iterator[Request]:
    """`options` are `text`, the files that studies declare, and the keywords of `caseback.load`.

    The `earlier` plan's studies that build on those asked for are run too, to rest on no replaced capture.
    """
    quick, progress = arguments.switch(quick, "quick"), arguments.switch(progress, "progress")
    seed, workers = arguments.seed(seed), _checked_workers(workers, cluster)
    asked = None if studies is None else list(catalogue.select(studies).values())
    readers = catalogue.readers(asked or ())
    files = {name: path for name, path in options.items() if name in readers or name == "text"}
    loading = {name: value for name, value in options.items() if name not in files}
    for name in (name for name in loading if name not in KEYWORDS):
        raise CasebackError(f"A run has no keyword {name!r}. {nearest(name, [*_RUN, *readers, *KEYWORDS])}")
    check_options(**loading)
    check_placement(loading.get("dtype"), loading.get("device"))
    with ExitStack() as stack:
        with noting_fallbacks() as fallbacks:
            written = read_plan(plan).with_files(files)
            if registration is not None:
                frozen = read_registration(arguments.path(registration, "registration"))
                written = replace(written, registration=frozen)
            names = catalogue.chosen_by(asked, written)
            for name, reading in readers.items():
                if files.get(name) is not None and set(reading).isdisjoint(names):
                    raise CasebackError(
                        f"No study that is asked for reads {flag(name)} {files[name]}. "
                        f"Add one with --study {reading[0]}."
                    )
            for name, study in earlier.studies.items() if earlier else ():
                if set(study.needs) & set(names) and name in catalogue.installed():
                    names = catalogue.select([*names.values(), catalogue.find(name)])
            if "text" in written.files:
                written = written.with_files({"text": stack.enter_context(private_copy(written.text))})
            planned = catalogue.make_plan(names.values(), quick=quick, seed=seed, plan=written)
        if base is not None and "base" not in planned.roles:
            raise CasebackError("No study that is asked for reads a base model. Leave out --base (base=).")
        if files.get("text") is not None and not any(study.reads_text for study in planned.studies.values()):
            unread = f"No study that is asked for reads ordinary text, so {files['text']} is not used."
            warnings.warn(unread, CasebackWarning, stacklevel=4)
        for change, ids in changed_claims(planned).items() if planned.registration else ():
            warnings.warn(f"Exploratory: {', '.join(ids)}: {change}", ExploratoryWarning, stacklevel=4)
        yield Request(
            names, planned, seed, written.text, loading, fallbacks, base, cluster, workers, progress
        )


def changed_claims(plan: Plan) -> dict[str, list[str]]:
    """The claims that are not as registered, by what has changed."""
    changes = {id: claim.change for study in plan.studies.values() for id, claim in study.claims.items()}
    return {change: [id for id in changes if changes[id] == change] for change in changes.values() if change}


def _checked_workers(workers: Any, cluster: str | None) -> int | None:
    is_count = isinstance(workers, Integral) and not isinstance(workers, bool)
    if workers is not None and not (is_count and 1 <= workers <= MOST_WORKERS):
        raise arguments.wrong("workers", workers, f"a whole number from 1 to {MOST_WORKERS}")
    if workers not in (None, 1) and cluster is not None:
        raise CasebackError("A cluster has its own workers. Give either `cluster` or `workers`.")
    return 1 if cluster is not None else workers and int(workers)


def refuse_what_cannot_run(studies: Mapping[str, Study], plan: Plan) -> None:
    """Refuse two claims of one id, and let each study refuse what a dry run would only list."""
    makers: dict[str, str] = {}
    for name, study in plan.studies.items():
        for id in study.claims:
            if makers.setdefault(id, name) != name:
                raise CasebackError(
                    f"The studies {makers[id]} and {name} both make a claim {id!r}. Begin each claim's id "
                    "with the name of its study, or run the two into different folders."
                )
        studies[name].check_before_run(Setup(study))
