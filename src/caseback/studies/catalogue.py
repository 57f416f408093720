"""Finding the installed studies, and planning a run of some of them."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from caseback.claims.plan import Plan, StudyPlan
from caseback.errors import CasebackError
from caseback.inputs.text import DEFAULT_TEXT, text_digest
from caseback.studies.study import Study


@cache
def installed() -> dict[str, Study]:
    """The built-in studies and those of other packages, in the order of the page."""
    folders = [plan.parent.name for plan in Path(__file__).parent.glob("*/plan.toml")]
    packages = {point.name: point.value for point in entry_points(group="caseback.studies")}
    packages |= {name: f"{__package__}.{name}" for name in folders}
    studies = [Study(name, package) for name, package in packages.items()]
    studies.sort(key=lambda study: (study.read("plan").get("order", 1000), study.name))
    return {study.name: study for study in studies}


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
            near = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known, 1))
            raise CasebackError(f"There is no study {name!r}.{near} Choose from {', '.join(known)}.")

    def with_needs(name: str) -> list[str]:
        return [*(study for need in plans[name].get("needs", ()) for study in with_needs(need)), name]

    chosen = [name for name, plan in plans.items() if name in wanted or plan["suite"] in wanted]
    return list(dict.fromkeys(study for name in chosen for study in with_needs(name)))


def make_plan(
    names: Iterable[str] | str | None = None, *, quick: bool = False, seed: int = 0, text: Path = DEFAULT_TEXT
) -> Plan:
    if seed < 0:
        raise CasebackError(f"The seed must be 0 or more, not {seed}.")
    text_hash = text_digest(text)
    studies: dict[str, StudyPlan] = {}
    for name in select(names):
        written = find(name).read("plan")
        smaller = written.pop("quick", {})
        stimuli: dict[str, Any] = {}
        for need in written.get("needs", ()):
            stimuli |= studies[need].stimuli
        stimuli |= find(name).read("stimuli")
        filled = {
            "quick": quick,
            "seed": seed,
            "text": text_hash if written.get("reads_text") else None,
            "settings": written.get("settings", {}) | (smaller if quick else {}),
            "stimuli": stimuli,
            "claims": _expanded(written["claims"], stimuli),
        }
        studies[name] = StudyPlan.model_validate(written | filled)
    return Plan(studies=studies)


def _expanded(claims: dict[str, dict], stimuli: dict[str, Any]) -> dict[str, dict]:
    """A claim with `each = TABLE` is made once for each entry of that table, whose name replaces `{}`."""
    expanded = {}
    for id, written in claims.items():
        claim = {key: value for key, value in written.items() if key != "each"}
        if "each" not in written:
            expanded[id] = claim
        for subject in stimuli.get(written.get("each", ""), ()):
            statement = claim["statement"].replace("{}", subject.replace("_", " "))
            expanded[id.replace("{}", subject)] = claim | {"subject": subject, "statement": statement}
    return expanded
