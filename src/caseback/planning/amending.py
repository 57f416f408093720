"""A user's changes to a study's settings and claims, each checked against the study's own."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from caseback.claims.plan import Claim, Criterion
from caseback.errors import CasebackError
from caseback.inputs.checking import Table, checked, nearest

MOST_ENTRIES = 100  # in a table of cycles, sets, families and the like
MOST_GROWTH = 1000  # of a setting, over the study's own value
ALWAYS_ALLOWED = 3000  # for a whole number, however small the study's own is

Values = Mapping[str, object]  # settings, parameters or tables of stimuli, by name


class _Bounds(Table):
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None


class _Amendment(Table):
    statement: str | None = None
    criteria: dict[str, dict[str, object]] = {}
    gates: dict[str, dict[str, object]] = {}
    parameters: dict[str, object] = {}


def refuse_unknown(given: Iterable[str], known: Iterable[str], where: str) -> None:
    """Refuse the first key of `given` that is not `known`, and name the nearest that is."""
    choices = list(known)
    for key in given:
        if key not in choices:
            raise CasebackError(f"{where}: There is no key {key!r}. {nearest(key, choices)}")


def type_like(example: object) -> Any:
    """The type that a value must have to stand in for `example`."""
    if isinstance(example, list) and len(kinds := {type(item) for item in example}) == 1:
        return list[kinds.pop()]  # type: ignore[misc]
    return type(example)


def checked_settings(usual: Values, given: object, where: str) -> dict[str, object]:
    """The settings that a user gives. Each is a budget, so it is positive and not absurdly large."""
    values = _checked_values(usual, given, where)
    for key, value in values.items():
        default = usual[key]
        if type(value) is float and isinstance(default, float) and value <= 0 < default:
            raise CasebackError(f"{where}.{key}: Give a number above 0.")
        if type(value) is int and isinstance(default, int) and default > 0:
            most = max(MOST_GROWTH * default, ALWAYS_ALLOWED)
            if not 1 <= value <= most:
                raise CasebackError(f"{where}.{key}: Give a number from 1 to {most:,}.")
    return values


def amended(claim: Claim, given: Values | None, id: str) -> Claim:
    """`claim` with the statement, bounds and parameters of the user's table `claims."ID"`."""
    if given is None:
        return claim
    where = f'claims."{id}"'
    amendment = checked(_Amendment, given, where)
    parameters = _checked_values(claim.parameters, amendment.parameters, f"{where}.parameters")
    criteria = _with_bounds(claim.criteria, amendment.criteria, f"{where}.criteria")
    gates = _with_bounds(claim.gates, amendment.gates, f"{where}.gates")
    if not claim.controls and not any(map(_bounds, criteria.values())):
        raise CasebackError(f"{where}: With no threshold and no control it could not fail. Keep a threshold.")
    changes = {
        "statement": amendment.statement or claim.statement,
        "criteria": criteria,
        "gates": gates,
        "parameters": claim.parameters | parameters,
    }
    return claim.model_copy(update=changes)


def _checked_values(usual: Values, given: object, where: str) -> dict[str, object]:
    """Settings or parameters, each of the same type as the study's own."""
    table = checked(dict, given, where)
    refuse_unknown(table, usual, where)
    values = {key: checked(type_like(usual[key]), value, f"{where}.{key}") for key, value in table.items()}
    for key, value in values.items():
        if type(value) is float and not math.isfinite(value):
            raise CasebackError(f"{where}.{key}: Give a finite number.")
        if type(value) is int and abs(value) >= 2**63:
            raise CasebackError(f"{where}.{key}: That number is too large. Give one of at most 63 bits.")
        if key == "one_depth_in" and type(value) is int and value < 1:
            raise CasebackError(f"{where}.{key}: Give a whole number from 1 up.")
        if key == "depth" and type(value) is float and not 0 <= value <= 1:
            raise CasebackError(f"{where}.depth: It is a share of the stack. Give a number from 0 to 1.")
        if isinstance(value, list) and not 1 <= len(value) <= MOST_ENTRIES:
            raise CasebackError(f"{where}.{key}: Give from 1 to {MOST_ENTRIES} values.")
    return values


def _with_bounds(
    usual: dict[str, Criterion], given: Mapping[str, Values], where: str
) -> dict[str, Criterion]:
    """The criteria with the user's bounds, where `false` removes one."""
    refuse_unknown(given, usual, where)
    criteria = dict(usual)
    for name, written in given.items():
        numbers = {key: None if value is False else value for key, value in written.items()}
        bounds = checked(_Bounds, numbers, f"{where}.{name}")
        criteria[name] = usual[name].model_copy(update=bounds.model_dump(exclude_unset=True))
        _refuse_impossible(criteria[name], f"{where}.{name}")
    return criteria


def _bounds(criterion: Criterion) -> list[float]:
    return list(criterion.model_dump(include=set(_Bounds.model_fields), exclude_none=True).values())


def _refuse_impossible(criterion: Criterion, where: str) -> None:
    if not (bounds := _bounds(criterion)):
        return
    # If any value meets the bounds, then one of them does, or a point between two, or an infinity.
    candidates = [-math.inf, math.inf, *(low / 2 + high / 2 for low in bounds for high in bounds)]
    if not any(map(criterion.met_by, candidates)):
        raise CasebackError(f"{where}: No value can be {criterion.requirement}. Set one bound to false.")
