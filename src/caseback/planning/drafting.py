"""A study's own plan.toml and stimuli.toml, with a user's plan laid over them."""

import math
import re
from collections.abc import Mapping
from typing import Any

from caseback.claims.plan import Claim, Criterion, StudyPlan
from caseback.errors import CasebackError
from caseback.inputs.checking import Table, checked, nearest
from caseback.inputs.plans import KEYS, PlanFile, blaming
from caseback.studies.study import Study

MOST_ENTRIES = 100  # in a table of cycles, sets, families and the like
MOST_GROWTH = 1000  # of a setting, over the study's own value


class _Bounds(Table):
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None


class _Amendment(Table):
    statement: str | None = None
    criteria: dict[str, dict] = {}
    gates: dict[str, dict] = {}
    parameters: dict[str, Any] = {}


def draft(studies: Mapping[str, Study], plan: PlanFile, quick: bool) -> dict[str, StudyPlan]:
    """`studies` has each study after those that it needs."""
    drafts: dict[str, StudyPlan] = {}
    with blaming(plan.name):
        _refuse_strangers(plan.sections, studies)
        for name, study in studies.items():
            written = study.read("plan")
            section = dict(checked(dict, plan.sections.get(name, {}), name))
            settings = written.get("settings", {})
            own = _values(settings, section.pop("settings", {}), f"{name}.settings", budget=True)
            smaller = written.pop("quick", {})
            inherited = {k: v for need in written.get("needs", ()) for k, v in drafts[need].stimuli.items()}
            stimuli = inherited | _stimuli(study, section)
            filled = {
                "quick": quick,
                "settings": settings | (smaller if quick else {}) | own,
                "stimuli": stimuli,
                "claims": _claims(written["claims"], stimuli, plan.claims),
            }
            drafts[name] = StudyPlan.model_validate(written | filled)
            amended = any(other in plan.sections for other in (name, *drafts[name].needs))
            amended |= bool(plan.claims)
            if amended and (check := study.hook("check")):
                check(drafts[name])
        known = [id for study in drafts.values() for id in study.claims]
        general = [id for study in studies.values() for id in study.read("plan")["claims"]]
        for id in plan.claims:
            if id not in known and id not in general:
                related = [other for other in known if other.split(".")[0] == id.split(".")[0]]
                quote = ' Put the whole name in quotes, as in [claims."facts.handoff"].' * ("." not in id)
                raise CasebackError(f"there is no claim {id!r}.{quote} {nearest(id, related or known)}")
    return drafts


def claimed_tables(study: Study) -> list[str]:
    """The tables of stimuli whose every entry has a claim of its own."""
    return [claim["each"] for claim in study.read("plan")["claims"].values() if "each" in claim]


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables merge, anything else is replaced, and `false` removes what is not itself true or false."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            result[key] = merged(base[key], value)
        elif value is False and key in base and not isinstance(base[key], bool):
            del result[key]
        else:
            result[key] = value
    return result


def _refuse_strangers(sections: Mapping[str, Any], studies: Mapping[str, Study]) -> None:
    for key in sections:
        if key not in studies:
            homes = [f"{name}.{key}" for name, study in studies.items() if key in study.read("stimuli")]
            remedy = f"Did you mean {homes[0]!r}?" if homes else nearest(key, [*KEYS, *studies])
            raise CasebackError(f"there is no key {key!r}. {remedy}")


def _refuse_unknown(given: Mapping[str, Any], known: Mapping[str, Any], where: str) -> None:
    for key in given:
        if key not in known:
            raise CasebackError(f"{where}: There is no key {key!r}. {nearest(key, known)}")


def _like(example: Any) -> Any:
    """The type that a value must have to stand in for `example`."""
    if isinstance(example, list) and len(kinds := {type(item) for item in example}) == 1:
        return list[kinds.pop()]  # type: ignore[misc]
    return type(example)


def _values(usual: dict[str, Any], given: Any, where: str, budget: bool = False) -> dict[str, Any]:
    """Settings or parameters, each of the same type as the study's own."""
    _refuse_unknown(checked(dict, given, where), usual, where)
    values = {key: checked(_like(usual[key]), value, f"{where}.{key}") for key, value in given.items()}
    for key, value in values.items():
        if type(value) is float and not math.isfinite(value):
            raise CasebackError(f"{where}.{key}: Give a finite number.")
        if key == "depth" and type(value) is float and not 0 <= value <= 1:
            raise CasebackError(f"{where}.depth: It is a share of the stack. Give a number from 0 to 1.")
        if isinstance(value, list) and not 1 <= len(value) <= MOST_ENTRIES:
            raise CasebackError(f"{where}.{key}: Give from 1 to {MOST_ENTRIES} values.")
        if budget and type(value) is float and value <= 0 < usual[key]:
            raise CasebackError(f"{where}.{key}: Give a number above 0.")
        if budget and type(value) is int and usual[key] > 0 and not 1 <= value <= MOST_GROWTH * usual[key]:
            raise CasebackError(f"{where}.{key}: Give a number from 1 to {MOST_GROWTH * usual[key]:,}.")
    return values


def _stimuli(study: Study, section: dict[str, Any]) -> dict[str, Any]:
    usual = study.read("stimuli")
    _refuse_unknown(section, {"settings": None} | usual, study.name)
    stimuli = dict(usual)
    for table, given in section.items():
        where = f"{study.name}.{table}"
        checked(_like(usual[table]), given, where)
        stimuli[table] = merged(usual[table], given) if isinstance(given, dict) else given
        if not stimuli[table]:
            raise CasebackError(f"{where}: Nothing is left in it. Give at least one entry.")
        if isinstance(given, dict):
            _refuse_unknown({k: v for k, v in given.items() if v is False}, usual[table], where)
            if len(stimuli[table]) > max(MOST_ENTRIES, len(usual[table])):
                raise CasebackError(f"{where}: It is over the limit of {MOST_ENTRIES} entries.")
        if schema := (study.hook("TABLES") or {}).get(table):
            checked(schema, stimuli[table], where)
    return stimuli


def _claims(
    written: dict[str, dict], stimuli: dict[str, Any], amendments: dict[str, dict]
) -> dict[str, Claim]:
    """A claim with `each = TABLE` is made once for each entry of that table, whose name replaces `{}`."""
    claims: dict[str, Claim] = {}
    for general, claim in written.items():
        table = claim.pop("each", None)
        claim = _amended(claim, amendments.get(general), general)
        for subject in [None] if table is None else stimuli.get(table, ()):
            id, own = general, claim
            if subject is not None:
                id = general.replace("{}", subject)
                if not re.fullmatch(r"\w[\w-]{0,39}", subject) or id in written or id in claims:
                    raise CasebackError(
                        f"{subject!r} cannot name an entry of {table}. Use a name that no other claim has, "
                        "of at most 40 letters, digits, _ or -."
                    )
                statement = claim["statement"].replace("{}", subject.replace("_", " "))
                own = _amended(claim | {"subject": subject, "statement": statement}, amendments.get(id), id)
            claims[id] = Claim.model_validate(own)
    return claims


def _refuse_impossible(criterion: Criterion, where: str) -> None:
    bounds = [-math.inf, math.inf, *criterion.model_dump(exclude={"statistic"}, exclude_none=True).values()]
    if len(bounds) > 2 and not any(criterion.met_by(low / 2 + high / 2) for low in bounds for high in bounds):
        raise CasebackError(f"{where}: No value can be {criterion.requirement}. Set one bound to false.")


def _amended(claim: dict[str, Any], given: dict[str, Any] | None, id: str) -> dict[str, Any]:
    if given is None:
        return claim
    where = f'claims."{id}"'
    amendment = checked(_Amendment, given, where)
    parameters = _values(claim.get("parameters", {}), amendment.parameters, f"{where}.parameters")
    result = claim | {"parameters": claim.get("parameters", {}) | parameters}
    result["statement"] = amendment.statement or claim["statement"]
    for kind in ("criteria", "gates"):
        result[kind] = dict(claim.get(kind, {}))
        _refuse_unknown(given.get(kind, {}), result[kind], f"{where}.{kind}")
        for name, bounds in given.get(kind, {}).items():
            numbers = {key: 0.0 if value is False else value for key, value in bounds.items()}
            checked(_Bounds, numbers, f"{where}.{kind}.{name}")
            changed = result[kind][name] | bounds
            result[kind][name] = {key: value for key, value in changed.items() if value is not False}
            _refuse_impossible(Criterion.model_validate(result[kind][name]), f"{where}.{kind}.{name}")
    if not claim.get("controls") and all(len(criterion) == 1 for criterion in result["criteria"].values()):
        raise CasebackError(f"{where}: With no threshold and no control it could not fail. Keep a threshold.")
    return result
