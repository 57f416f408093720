"""Finding the installed studies, and planning a run of some of them."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from caseback.claims.changes import brought_up_to_date, marked
from caseback.claims.plan import Plan, Registration, StudyPlan
from caseback.errors import CasebackError, CasebackWarning, first_line
from caseback.inputs import arguments
from caseback.inputs.checking import nearest
from caseback.inputs.plans import PlanFile, blaming
from caseback.inputs.text import text_digest
from caseback.planning import discovery
from caseback.planning.amending import refuse_unknown
from caseback.planning.declaration import declared
from caseback.planning.drafting import draft, read_files
from caseback.studies.study import Study


@cache
def installed() -> dict[str, Study]:
    """The built-in studies and those of other packages, in the order of the page.

    One that cannot be loaded is left out with a warning, so that the others can still be used.
    """
    packages, studies = discovery.packages(), []
    for name in packages:
        try:
            studies.append(_loaded(name, packages))
        except CasebackError as error:
            warnings.warn(f"{error} It is left out.", CasebackWarning, stacklevel=2)
    studies.sort(key=lambda study: (declared(study).plan.order, study.name))
    return {study.name: study for study in studies}


def _loaded(name: str, packages: Mapping[str, str], needed_by: tuple[str, ...] = ()) -> Study:
    study, chain = Study(name, packages[name]), (*needed_by, name)
    remedy = "Mend or uninstall that package."
    try:
        needs = declared(study).plan.needs
    except Exception as error:  # Another package's import can raise anything.
        raise CasebackError(
            f"Cannot load the study {name!r} from {study.package}: {first_line(error)}. {remedy}"
        ) from error
    for need in needs:
        if need not in packages or need in chain:
            fault = "needs it in turn" if need in chain else "is not installed"
            raise CasebackError(
                f"The study {name!r} from {study.package} needs {need!r}, which {fault}. {remedy}"
            )
        _loaded(need, packages, chain)
    return study


def find(name: str) -> Study:
    """The installed study of that name."""
    if name in installed():
        return installed()[name]
    if name in (packages := discovery.packages()):
        return _loaded(name, packages)  # It was left out, and this says why.
    raise CasebackError(f"The study {name!r} is not installed. Install the package that provides it.")


def select(names: Iterable[str] | str | None) -> list[str]:
    """The studies that these studies and suites stand for, each after those it needs.

    None means all but those that are run only on request.
    """
    plans = {name: declared(study).plan for name, study in installed().items()}
    known = [*plans, *dict.fromkeys(plan.suite for plan in plans.values())]
    wanted = _usual() if names is None else arguments.names(names, "studies")
    if not wanted:
        raise CasebackError(
            "`studies` is empty. Name a study or a suite, or leave it out to run the usual ones."
        )
    for name in wanted:
        if name not in known:
            if name in discovery.packages():
                plans[name] = declared(find(name)).plan
                continue
            raise CasebackError(f"There is no study {name!r}. {nearest(name, known)}")

    def with_needs(name: str) -> list[str]:
        return [*(study for need in plans[name].needs for study in with_needs(need)), name]

    chosen = [name for name, plan in plans.items() if name in wanted or plan.suite in wanted]
    return list(dict.fromkeys(study for name in chosen for study in with_needs(name)))


def _usual() -> list[str]:
    return [name for name, study in installed().items() if not declared(study).on_request]


def chosen_by(names: Iterable[str] | str | None, plan: PlanFile) -> list[str]:
    """The studies that are named, or else the plan's, or else those that its files and tables call for.

    A file that only a study on request reads, as `pairs` is, stands for that study's suite.
    """
    if names is not None or plan.studies is not None:
        return select(plan.studies if names is None else names)
    requested = {name: own for name, study in installed().items() if (own := declared(study)).on_request}
    by_file = [own.plan.suite for own in requested.values() if own.files.keys() & plan.files.keys()]
    by_table = [own.plan.suite for name, own in requested.items() if _says_something(plan.sections.get(name))]
    reading = [name for file in plan.files for name in readers().get(file, ())]
    return select([*by_file, *by_table, *(reading if by_file else _usual())])


def _says_something(section: object) -> bool:
    """`caseback init` writes every study's table of settings, with nothing in it."""
    return isinstance(section, dict) and any(section.values())


def readers() -> dict[str, list[str]]:
    """By the name of each file that a study declares, the studies that read it."""
    found: dict[str, list[str]] = {}
    for name, study in installed().items():
        for file in declared(study).files:
            found.setdefault(file, []).append(name)
    return found


def make_plan(
    names: Iterable[str] | str | None = None,
    *,
    quick: bool = False,
    seed: int = 0,
    text: Path | None = None,
    plan: PlanFile | None = None,
) -> Plan:
    """The built-in plans of these studies, with what the user's `plan` adds and changes.

    A claim is compared with the plan's registration or, for a study that has none, with the built-in claim.
    """
    seed, plan = arguments.seed(seed), (plan or PlanFile()).with_files({"text": text})
    asked = as_written(names, plan, quick)
    built_in = as_written(list(asked), PlanFile(format=plan.format), quick)
    studies = {
        name: compared(name, asked, built_in, plan.registration).model_copy(update={"seed": seed})
        for name in asked
    }
    return Plan(studies=studies, registration=plan.registration)


def compared(
    name: str,
    asked: Mapping[str, StudyPlan],
    built_in: Mapping[str, StudyPlan],
    registration: Registration | None,
) -> StudyPlan:
    """The study `name` as it is `asked` for, with each claim marked as registered or exploratory."""
    fixed = dict(built_in)
    for other in (*asked[name].needs, name):
        if registration and (frozen := registration.frozen.studies.get(other)):
            if asked[name].quick:
                frozen = frozen.model_copy(update={"settings": registration.frozen.quick.get(other, {})})
            # A user's own entry has no built-in claim, but is made from the study's general one.
            general = declared(find(other).in_format(asked[other].format)).plan.claims
            claims = built_in[other].claims | {id: claim for id, claim in general.items() if "{}" in id}
            usual = built_in[other].model_copy(update={"claims": claims})
            fixed[other] = brought_up_to_date(frozen, usual, asked[other])
    tables = [table for other in select(name) for table in declared(find(other)).each.values()]
    return marked(name, asked, fixed, tables)


def as_written(names: Iterable[str] | str | None, plan: PlanFile, quick: bool) -> dict[str, StudyPlan]:
    """The chosen studies under `plan` and its files, before any comparison with a registration."""
    chosen = chosen_by(names, plan)
    with blaming(plan.name):
        refuse_unknown(plan.files, [*readers(), "text"], "files")
    # A mistake is refused wherever it is in the file, and not only in the studies that are run today.
    drafted = select(list(installed())) if plan.sections or plan.claims else chosen
    # The entries of a file can have claims, which the plan may name.
    filed = [name for name in drafted if name in chosen or declared(find(name)).each]
    from_files = {name: read for name in filed if (read := read_files(find(name), plan))}
    drafts = draft({name: find(name).in_format(plan.format) for name in drafted}, plan, quick, from_files)
    text = text_digest(plan.text)
    return {
        name: drafts[name].model_copy(update={"text": text if drafts[name].reads_text else None})
        for name in chosen
    }
