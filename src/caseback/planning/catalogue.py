"""Finding the installed studies, and planning a run of some of them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from caseback.claims.changes import marked
from caseback.claims.plan import Plan, StudyPlan
from caseback.errors import CasebackError, first_line
from caseback.hashing import PACKAGE
from caseback.inputs.checking import nearest
from caseback.inputs.plans import PlanFile
from caseback.inputs.text import DEFAULT_TEXT, text_digest
from caseback.planning.drafting import claimed_tables, draft
from caseback.studies.facts.reader import read_facts
from caseback.studies.study import Study


@cache
def installed() -> dict[str, Study]:
    """The built-in studies and those of other packages, in the order of the page."""
    folders = [plan.parent.name for plan in PACKAGE.glob("studies/*/plan.toml")]
    packages = {point.name: point.value for point in entry_points(group="caseback.studies")}
    packages |= {name: f"caseback.studies.{name}" for name in folders}
    studies = [Study(name, package) for name, package in packages.items()]
    return {study.name: study for study in sorted(studies, key=lambda study: (_order(study), study.name))}


def _order(study: Study) -> int:
    try:
        return study.read("plan").get("order", 1000)
    except Exception as error:  # Another package's import can raise anything.
        raise CasebackError(
            f"Cannot load the study {study.name!r} from {study.package}: {first_line(error)}. "
            "Mend or uninstall that package."
        ) from error


def find(name: str) -> Study:
    if name not in installed():
        raise CasebackError(f"The study {name!r} is not installed. Install the package that provides it.")
    return installed()[name]


def select(names: Iterable[str] | str | None) -> list[str]:
    """The studies that these studies and suites stand for, each after those it needs. None means all."""
    plans = {name: study.read("plan") for name, study in installed().items()}
    known = [*plans, *dict.fromkeys(plan["suite"] for plan in plans.values())]
    wanted = [names] if isinstance(names, str) else list(names or plans)
    for name in wanted:
        if name not in known:
            raise CasebackError(f"There is no study {name!r}. {nearest(name, known)}")

    def with_needs(name: str) -> list[str]:
        return [*(study for need in plans[name].get("needs", ()) for study in with_needs(need)), name]

    chosen = [name for name, plan in plans.items() if name in wanted or plan["suite"] in wanted]
    return list(dict.fromkeys(study for name in chosen for study in with_needs(name)))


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
    if seed < 0:
        raise CasebackError(f"The seed must be 0 or more, not {seed}.")
    plan = plan or PlanFile()
    asked = as_written(names, replace(plan, text=text or plan.text), quick)
    registered = as_written(list(asked), PlanFile(), quick)
    if plan.registration:
        frozen = plan.registration.frozen
        for name, study in frozen.studies.items():
            registered[name] = study.model_copy(update={"settings": frozen.quick[name]} if quick else {})
    studies = {}
    for name in asked:
        tables = [table for other in select(name) for table in claimed_tables(find(other))]
        studies[name] = marked(name, asked, registered, tables).model_copy(update={"seed": seed})
    return Plan(studies=studies, registration=plan.registration)


def as_written(names: Iterable[str] | str | None, plan: PlanFile, quick: bool) -> dict[str, StudyPlan]:
    """The chosen studies under `plan` and its files, before any comparison with a registration."""
    chosen = select(names or plan.studies)
    # A mistake is refused wherever it is in the file, and not only in the studies that are run today.
    drafted = select(None) if plan.sections or plan.claims else chosen
    drafts = draft({name: find(name) for name in drafted}, plan, quick)
    text = text_digest(plan.text or DEFAULT_TEXT)
    studies = {
        n: drafts[n].model_copy(update={"text": text if drafts[n].reads_text else None}) for n in chosen
    }
    if plan.facts and "facts" in chosen:
        if "relations" in plan.sections.get("facts", ()):
            raise CasebackError(f"Both {plan.facts} and {plan.name} give relations. Keep them in one place.")
        relations, left_out = read_facts(plan.facts)
        own = {"stimuli": {"relations": relations}, "left_out": left_out}
        studies["facts"] = studies["facts"].model_copy(update=own)
    return studies
