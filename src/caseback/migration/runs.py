"""Manifests, findings and registrations of formats 1 and 2, as today's JSON. Hashes are checked first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from caseback.hashing import digest_json

Json = dict[str, Any]

# By the name of each rule that no longer judges, what it was.
RULES = {
    "estimate": (
        "A claim was supported if its estimates met their thresholds and it beat every control, and refuted "
        "if a whole 95% interval missed a threshold. That rule is the weaker: it supports half of the claims "
        "whose truth is just short of a threshold."
    )
}
_SHIPPED = {
    *("circuit", "concepts", "copying", "faces", "facts", "halfsteps", "languages", "lens", "manifolds"),
    *("steering", "stream", "trace", "turns", "use", "variable"),
}
# A plan's hash leaves out the fields that have these values.
_STUDY: Json = {"format": 1, "order": 1000, "needs": [], "twin": False, "reads_text": False, "text": None}
_STUDY |= {"quick": False, "seed": 0, "settings": {}, "stimuli": {}, "left_out": []}
_CLAIM: Json = {"controls": {}, "gates": {}, "parameters": {}, "subject": None, "registered": True}
_CLAIM |= {"change": None, "rule": "estimate", "side_controls": [], "more": []}
_CRITERION = dict.fromkeys(("at_least", "above", "at_most", "below"))
_LAST_OF_A_CLAIM = ("registered", "change", "rule", "side_controls", "more")


class NotAsSaved(Exception):
    """The JSON is not what a release saved."""


def manifest(saved: Any) -> Any:
    """Its plan gets today's fields, and the hash of those. A registration stays as it was hashed."""
    if not _is_earlier(saved):
        return saved
    with _expecting_its_shape():
        plan: Json = {"studies": _as_hashed(saved["plan"]["studies"])}
        if registration := saved["plan"].get("registration"):
            frozen = registration["frozen"] | {"studies": _as_hashed(registration["frozen"]["studies"])}
            plan["registration"] = _without(registration, {"commit": None}) | {"frozen": frozen}
        if digest_json(plan) != saved["plan_hash"]:
            raise NotAsSaved("its plan does not match its hash. Restore the file.")
        covered = _SHIPPED | set(frozen["studies"] if registration else ())
        plan["studies"] = {name: _study(study, name in covered) for name, study in plan["studies"].items()}
        return saved | {"plan": plan, "plan_hash": digest_json(plan)}


def frozen_plan(frozen: Json, format: int) -> Json:
    """What a registration of that `format` fixed."""
    if format > 2:
        return frozen
    try:
        with _expecting_its_shape():
            return frozen | {
                "studies": {name: _study(study, True) for name, study in frozen["studies"].items()}
            }
    except NotAsSaved as error:
        raise ValueError(error) from error


def findings(saved: Any, plan: Json) -> Any:
    """The findings of a run whose `plan` has been brought up to date. No verdict or number changes."""
    if not _is_earlier(saved):
        return saved
    with _expecting_its_shape():
        return saved | {"findings": [_finding(finding, plan) for finding in saved["findings"]]}


def bounds_that_judged(rule: str, result: Json) -> tuple[float, float] | None:
    """The bounds with which today's rule gives a criterion's `result` the verdict that `rule` gave it."""
    if rule != "estimate":
        return result["bounds"]
    return (result["value"], result["value"]) if result["met"] else result["interval"]


def _is_earlier(saved: Any) -> bool:
    return isinstance(saved, dict) and saved.get("format") in (1, 2)


@contextmanager
def _expecting_its_shape() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError, StopIteration) as error:
        raise NotAsSaved(f"a part of it is missing or misshapen ({error}).") from error


def _as_hashed(studies: Json) -> Json:
    def claim(fields: Json) -> Json:
        tables = {
            key: {name: _without(criterion, _CRITERION) for name, criterion in fields[key].items()}
            for key in ("criteria", "gates")
            if key in fields
        }
        return _without(fields | tables, _CLAIM)

    return {
        name: _without(study, _STUDY) | {"claims": {id: claim(c) for id, c in study["claims"].items()}}
        for name, study in studies.items()
    }


def _without(fields: Json, defaults: Json) -> Json:
    return {key: value for key, value in fields.items() if key not in defaults or value != defaults[key]}


def _study(saved: Json, is_covered: bool) -> Json:
    """Those releases called another package's claims registered though nobody had registered them."""
    study = {
        "roles" if key == "twin" else key: ["model", "twin"] if key == "twin" else value
        for key, value in saved.items()
        if key != "format"
    }
    unregistered = {} if is_covered else {"registered": False, "change": "Nobody registered this claim."}
    claims = {}
    for id, claim in saved["claims"].items():
        fields = _without({"rule": "estimate"} | claim | unregistered, {"rule": "bound"})
        last = {key: fields.pop(key) for key in _LAST_OF_A_CLAIM if key in fields}
        claims[id] = fields | last
    return study | {"claims": claims}


def _finding(saved: Json, plan: Json) -> Json:
    study = plan["studies"].get(saved["study"], {"claims": {}})
    if not (claim := study["claims"].get(saved["id"])):
        return saved
    statistic = next(iter(claim["criteria"].values()))["statistic"]
    is_uncovered = saved["study"] not in _SHIPPED and not claim["registered"]
    return (
        {"rule": "estimate", "statistic": statistic} | saved | ({"registered": False} if is_uncovered else {})
    )
