"""Finding the installed studies, and planning a run of some of them."""

import re
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from caseback.claims.changes import brought_up_to_date, marked
from caseback.claims.plan import Plan, Registration, StudyPlan
from caseback.errors import CasebackError, CasebackWarning, first_line
from caseback.hypotheses.study import rebuilt
from caseback.inputs import arguments
from caseback.inputs.checking import nearest
from caseback.inputs.plans import PlanFile, blaming
from caseback.inputs.text import text_digest
from caseback.planning import discovery
from caseback.planning.amending import refuse_unknown
from caseback.planning.code import code_of
from caseback.planning.drafting import draft, read_files
from caseback.planning.folders import forget_if_edited, from_folder
from caseback.studies.study import Study

Asked = Iterable[str | Study] | str | Study | None  # studies, or the names of studies and suites


def installed() -> dict[str, Study]:
    """The built-in studies and those of other packages, in the order of the page.

    One that cannot be loaded is left out with a warning, so that the others can still be used. One whose
    files have been edited is loaded again, so that the code which runs is the code which is recorded.
    """
    if [study for study in load_all().values() if not study.ships and forget_if_edited(study)]:
        load_all.cache_clear()
    return load_all()


@cache
def load_all() -> dict[str, Study]:
    """As `installed`, with no look for edits."""
    packages, studies = discovery.packages(), []
    for name in packages:
        try:
            studies.append(_loaded(name, packages))
        except CasebackError as error:
            warnings.warn(f"{error} It is left out.", CasebackWarning, stacklevel=2)
    return {study.name: study for study in sorted(studies, key=lambda study: (study.order, study.name))}


def _loaded(name: str, packages: Mapping[str, str], needed_by: tuple[str, ...] = ()) -> Study:
    chain, remedy = (*needed_by, name), "Mend or uninstall that package."
    try:
        study = from_folder(name, packages[name])
        _refuse_unsound(study)
    except Exception as error:  # Another package's import can raise anything.
        cause = first_line(error).rstrip(".")
        raise CasebackError(
            f"Cannot load the study {name!r} from {packages[name]}: {cause}. {remedy}"
        ) from error
    for need in study.needs:
        if need not in packages or need in chain:
            fault = "needs it in turn" if need in chain else "is not installed"
            raise CasebackError(
                f"The study {name!r} from {study.package} needs {need!r}, which {fault}. {remedy}"
            )
        _loaded(need, packages, chain)
    return study


def _refuse_unsound(study: Study) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,99}", study.name):
        raise CasebackError(f"{study.name!r} cannot name a study. Use at most 100 letters, digits, _ or -.")
    for id, claim in study.claims.items():
        if not claim.criteria:
            raise CasebackError(f"The claim {id} has no criteria. Give it a statistic to judge.")
        if claim.controls or claim.controls_from_code:
            continue
        if claim.evidence != "descriptive":
            raise CasebackError(
                f"The claim {id} is {claim.evidence}, with no control. Give it one, or call it descriptive."
            )
        if not any(criterion.thresholds for criterion in claim.criteria.values()):
            raise CasebackError(f"The claim {id} has no threshold and no control, so it could not fail.")


def find(name: str) -> Study:
    """The installed study of that name."""
    if name in installed():
        return installed()[name]
    if name in (packages := discovery.packages()):
        return _loaded(name, packages)  # It was left out, and this says why.
    raise CasebackError(f"The study {name!r} is not installed. Install the package that provides it.")


def analyser(name: str, plan: StudyPlan) -> Study | None:
    """A study that may be able to analyse the captures of a saved run's `plan`, if one is at hand."""
    return rebuilt(name, plan) or installed().get(name)


def select(asked: Asked) -> dict[str, Study]:
    """The studies that are `asked` for, each after those it needs. None means all but those on request."""
    if asked is None:
        asked = [name for name, study in installed().items() if not study.on_request]
    listed = [asked] if isinstance(asked, str | Study) else arguments.several(asked, "studies", "a list")
    if not listed:
        raise CasebackError(
            "`studies` is empty. Name a study or a suite, or leave it out to run the usual ones."
        )
    names = arguments.names([name for name in listed if not isinstance(name, Study)], "studies")
    known = [*installed(), *dict.fromkeys(study.suite for study in installed().values())]
    for name in (name for name in names if name not in known):
        if name not in discovery.packages():
            raise CasebackError(f"There is no study {name!r}. {nearest(name, known)}")
        find(name)  # This says why it was left out, unless it has since been mended.
        load_all.cache_clear()
    wanted = {name: study for name, study in installed().items() if name in names or study.suite in names}
    for study in (study for study in listed if isinstance(study, Study)):
        _refuse_unsound(study)
        if (
            wanted.setdefault(study.name, study) is not study
            or installed().get(study.name, study) is not study
        ):
            raise CasebackError(f"Two studies are called {study.name!r}. Give yours another name.")

    def with_needs(study: Study) -> list[Study]:
        return [
            *(first for need in study.needs for first in with_needs(wanted.get(need) or find(need))),
            study,
        ]

    return {study.name: study for last in wanted.values() for study in with_needs(last)}


def chosen_by(asked: Asked, plan: PlanFile) -> dict[str, Study]:
    """The studies that are asked for, or else the plan's, or else those that its files and tables call for.

    A file that only a study on request reads, as `pairs` is, stands for that study's suite.
    """
    if asked is not None or plan.studies is not None:
        return select(plan.studies if asked is None else asked)
    requested = [study for study in installed().values() if study.on_request]
    by_file = [study.suite for study in requested if study.files.keys() & plan.files.keys()]
    by_table = [study.suite for study in requested if _says_something(plan.sections.get(study.name))]
    reading = [name for file in plan.files for name in readers().get(file, ())]
    return select([*by_file, *by_table, *(reading if by_file else select(None))])


def _says_something(section: object) -> bool:
    """`caseback init` writes every study's table of settings, with nothing in it."""
    return isinstance(section, dict) and any(section.values())


def readers(studies: Iterable[Study] = ()) -> dict[str, list[str]]:
    """By the name of each file that these or the installed studies declare, the studies that read it."""
    found: dict[str, list[str]] = {}
    for name, study in (installed() | {study.name: study for study in studies}).items():
        for file in study.files:
            found.setdefault(file, []).append(name)
    return found


def make_plan(
    asked: Asked = None,
    *,
    quick: bool = False,
    seed: int = 0,
    text: Path | None = None,
    plan: PlanFile | None = None,
) -> Plan:
    """These studies' own plans, with what the user's `plan` adds and changes, and each claim marked."""
    seed, plan = arguments.seed(seed), (plan or PlanFile()).with_files({"text": text})
    studies = chosen_by(asked, plan)
    written, usual = as_written(studies, plan, quick), usual_plans(studies, quick)
    marked_studies = {
        name: compared(name, written, usual, plan.registration).model_copy(update={"seed": seed})
        for name in written
    }
    return Plan(studies=marked_studies, registration=plan.registration)


def usual_plans(studies: Mapping[str, Study], quick: bool) -> dict[str, StudyPlan]:
    """The plans of those studies that ship with Caseback, with no user's changes."""
    return as_written({name: study for name, study in studies.items() if study.ships}, PlanFile(), quick)


def compared(
    name: str,
    asked: Mapping[str, StudyPlan],
    usual: Mapping[str, StudyPlan],
    registration: Registration | None,
) -> StudyPlan:
    """The study `name` as it is `asked` for, with each claim marked as registered or exploratory.

    A claim is compared with the registration or, if that does not cover its study, with its `usual` plan.
    """
    fixed = dict(usual)
    for other in (*asked[name].needs, name):
        if other in usual:
            chosen = {table: asked[other].stimuli.get(table) for table in find(other).given}
            fixed[other] = usual[other].model_copy(update={"stimuli": usual[other].stimuli | chosen})
        if registration and (frozen := registration.fixed.studies.get(other)):
            if asked[name].quick:
                frozen = frozen.model_copy(update={"settings": registration.fixed.quick.get(other, {})})
            if other in usual:
                # A user's own entry has no built-in claim, but is made from the study's general one.
                general = {id: find(other).claims[id] for id in find(other).each}
                known = usual[other].model_copy(update={"claims": usual[other].claims | general})
                frozen = brought_up_to_date(frozen, known, asked[other])
            fixed[other] = frozen
    return marked(name, asked, fixed)


def as_written(studies: Mapping[str, Study], plan: PlanFile, quick: bool) -> dict[str, StudyPlan]:
    """These studies under `plan` and its files, before any comparison with a registration."""
    with blaming(plan.name):
        refuse_unknown(plan.files, [*readers(studies.values()), "text"], "files")
    # A mistake is refused wherever it is in the file, and not only in the studies that are run today.
    drafted = select(list(installed())) | dict(studies) if plan.sections or plan.claims else studies
    # The entries of a file can have claims, which the plan may name.
    filed = [study for name, study in drafted.items() if name in studies or study.each]
    from_files = {study.name: read for study in filed if (read := read_files(study, plan))}
    drafts, text = draft(drafted, plan, quick, from_files), text_digest(plan.text)
    return {
        name: drafts[name].model_copy(
            update={
                "text": text if study.reads_text else None,
                "code": None if study.ships else code_of(study),
            }
        )
        for name, study in studies.items()
    }
