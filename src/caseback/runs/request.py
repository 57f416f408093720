"""What a run or a dry run is asked to do: the studies, the plan and the user's files."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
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
LoadOptions = dict[str, Any]  # keywords of `caseback.load`


class ExploratoryWarning(CasebackWarning):
    """A claim is not as it was registered. The command lists these beside its verdicts instead."""


@dataclass(frozen=True)
class Request:
    """A run's arguments, checked, and its files, read."""

    studies: dict[str, Study]
    plan: Plan
    seed: int
    text: Path  # which nothing else changes while the run lasts
    loading: LoadOptions
    fallbacks: list[str]  # about files that are not UTF-8, and a dtype that was lowered for the plan


@contextmanager
def requested(
    studies: catalogue.Asked,
    plan: PlanSource | None,
    quick: bool,
    seed: int,
    options: Mapping[str, Any],
    earlier: Plan | None = None,
) -> Iterator[Request]:
    """`options` are `text`, the files that studies declare, and the keywords of `caseback.load`.

    The `earlier` plan's studies that build on those asked for are run too, or they could rest on a replaced
    capture.
    """
    quick, seed, readers = arguments.switch(quick, "quick"), arguments.seed(seed), catalogue.readers()
    options = dict(options)
    registration = options.pop("registration", None)
    files = {name: path for name, path in options.items() if name in readers or name == "text"}
    loading = {name: value for name, value in options.items() if name not in files}
    _refuse_unknown_keywords(loading, files=readers)
    check_options(**loading)
    check_placement(loading.get("dtype"), loading.get("device"))
    with ExitStack() as stack:
        with noting_fallbacks() as fallbacks:
            written = read_plan(plan).with_files(files)
            if registration is not None:
                written = replace(
                    written, registration=read_registration(arguments.path(registration, "registration"))
                )
            names = catalogue.chosen_by(studies, written)
            for name, reading in readers.items():
                if files.get(name) is not None and set(reading).isdisjoint(names):
                    raise CasebackError(
                        f"No study that is asked for reads {flag(name)} {files[name]}. "
                        f"Add one with --study {reading[0]}."
                    )
            for name, study in earlier.studies.items() if earlier else ():
                if set(study.needs) & set(names) and name in catalogue.installed():
                    names[name] = catalogue.find(name)
            if "text" in written.files:
                written = written.with_files({"text": stack.enter_context(private_copy(written.text))})
            planned = catalogue.make_plan(names.values(), quick=quick, seed=seed, plan=written)
        if files.get("text") is not None and not any(study.reads_text for study in planned.studies.values()):
            unread = f"No study that is asked for reads ordinary text, so {files['text']} is not used."
            warnings.warn(unread, CasebackWarning, stacklevel=4)
        for change, ids in changed_claims(planned).items() if planned.registration else ():
            warnings.warn(f"Exploratory: {', '.join(ids)}: {change}", ExploratoryWarning, stacklevel=4)
        yield Request(names, planned, seed, written.text, loading, fallbacks)


def changed_claims(plan: Plan) -> dict[str, list[str]]:
    """The claims that are not as registered, by what has changed."""
    changed: dict[str, list[str]] = {}
    for study in plan.studies.values():
        for id, claim in study.claims.items():
            if claim.change:
                changed.setdefault(claim.change, []).append(id)
    return changed


def checked_workers(workers: object, cluster: str | None) -> int | None:
    """How many processes of this machine are to capture, or None to have that chosen."""
    if workers is None:
        return None
    if (
        isinstance(workers, bool)
        or not isinstance(workers, Integral)
        or not 1 <= int(workers) <= MOST_WORKERS
    ):
        raise arguments.wrong("workers", workers, f"a whole number from 1 to {MOST_WORKERS}")
    if workers != 1 and cluster is not None:
        raise CasebackError("A cluster has its own workers. Give either `cluster` or `workers`.")
    return int(workers)


def _refuse_unknown_keywords(given: Iterable[str], files: Iterable[str]) -> None:
    for name in given:
        if name not in KEYWORDS:
            own = ["studies", "out", "quick", "plan", "text", "progress", "cluster", "workers"]
            raise CasebackError(f"A run has no keyword {name!r}. {nearest(name, [*own, *files, *KEYWORDS])}")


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
