"""How each claim differs from the one that was registered."""

from collections.abc import Collection, Iterator, Mapping

from caseback.claims.plan import Claim, Code, StudyPlan
from caseback.hashing import digest_python

_NAMED = 5  # entries named in one sentence
_Values = Mapping[str, object]  # settings, parameters or tables of stimuli, by name


def marked(name: str, asked: Mapping[str, StudyPlan], fixed: Mapping[str, StudyPlan]) -> StudyPlan:
    """The study `name` as it is `asked` for, with each claim marked as registered if it is as `fixed`."""
    study, registered = asked[name], fixed.get(name)
    if registered is None:
        return _with_changes(study, dict.fromkeys(study.claims, "Nobody registered this claim."))
    shared = [*_value_changes("setting", study.settings, registered.settings)]
    shared += _code_changes(study.code, registered.code)
    for need in study.needs:
        if need not in fixed:
            shared.append(f"It builds on {need}, which nobody registered.")
            continue
        shared += _value_changes(f"{need} setting", asked[need].settings, fixed[need].settings)
        shared += _code_changes(asked[need].code, fixed[need].code)
    if (study.needs, study.roles, study.beside) != (registered.needs, registered.roles, registered.beside):
        shared.append("It reads other studies or models than it was registered with.")
    if study.text != registered.text:
        shared.append("The ordinary text is not the registered one.")
    claimed, changes = _tables_with_claims(name, asked), {}
    for id, claim in study.claims.items():
        if (before := registered.claims.get(id)) is None:
            changes[id] = "This claim is not in the registered plan."
        else:
            # A claim that pools a table's entries changes with any that is added or removed.
            pooled = {key.removeprefix(f"{name}.") for key in claim.more if claim.subject is None}
            stimuli = _stimulus_changes(claim.subject, study.stimuli, registered.stimuli, claimed - pooled)
            changes[id] = " ".join([*_claim_changes(claim, before), *stimuli, *shared])
    return _with_changes(study, changes)


def _with_changes(study: StudyPlan, changes: Mapping[str, str]) -> StudyPlan:
    claims = {
        id: claim.model_copy(update={"registered": not changes[id], "change": changes[id] or None})
        for id, claim in study.claims.items()
    }
    return study.model_copy(update={"claims": claims})


def _tables_with_claims(name: str, studies: Mapping[str, StudyPlan]) -> set[str]:
    """Those whose entries have claims of their own, so that a new cycle changes no other cycle's claim."""
    claimed = set()
    for study in (studies[other] for other in (*studies[name].needs, name)):
        tables = {table: entries for table, entries in study.stimuli.items() if isinstance(entries, dict)}
        for claim in study.claims.values():
            claimed.update([table for table, entries in tables.items() if claim.subject in entries][:1])
    return claimed


def _code_changes(now: Code | None, then: Code | None) -> Iterator[str]:
    if now is None or then is None:
        yield from ["The registration does not cover its code."] * (now != then)
        return
    sources = ({name: digest_python(text) for name, text in code.sources.items()} for code in (now, then))
    if differences := _differences(*sources):
        yield f"The code differs: {differences}."
    if differences := _differences(now.data, then.data):
        yield f"The data that it reads differ: {differences}."
    yield from (f"Since it was registered: {gap}" for gap in now.uncovered if gap not in then.uncovered)


def brought_up_to_date(frozen: StudyPlan, usual: StudyPlan, asked: StudyPlan) -> StudyPlan:
    """A registered study, with what a later release has added to or taken from its built-in plan, `usual`.

    The user has changed nothing by leaving a new setting, parameter or table at its built-in value.
    """
    claims = dict(frozen.claims)
    for id, claim in frozen.claims.items():
        names = (name for name in (id, claim.general(id)) if name in usual.claims)
        if id in asked.claims and (name := next(names, None)):
            parameters = _with_usual(
                claim.parameters, usual.claims[name].parameters, asked.claims[id].parameters
            )
            claims[id] = claim.model_copy(update={"parameters": parameters})
    changes = {
        "settings": _with_usual(frozen.settings, usual.settings, asked.settings),
        "stimuli": _with_usual(frozen.stimuli, usual.stimuli, asked.stimuli) | frozen.stimuli,
        "claims": claims,
    }
    return frozen.model_copy(update=changes)


def _with_usual(frozen: _Values, usual: _Values, asked: _Values) -> dict[str, object]:
    kept = {name: value for name, value in frozen.items() if name in usual or name in asked}
    return kept | {name: usual[name] for name in asked if name in usual and name not in frozen}


def _claim_changes(claim: Claim, before: Claim) -> Iterator[str]:
    if claim.statement != before.statement:
        yield f"It was registered as “{before.statement}”"
    if claim.rule != before.rule and any(criterion.thresholds for criterion in claim.criteria.values()):
        yield (
            f"It was registered under an earlier rule, by which the {before.rule} had to meet a threshold. "
            f"Now a one-sided 95% {claim.rule} must."
        )
    if claim.evidence != before.evidence:
        yield f"Its evidence was registered as {before.evidence}."
    if claim.subject != before.subject:
        yield f"It was registered as a claim about {before.subject}."
    for kind, now, then in (
        ("threshold", claim.criteria, before.criteria),
        ("gate", claim.gates, before.gates),
    ):
        for name, criterion in (then | now).items():
            new, old = (side[name].requirement if name in side else "" for side in (now, then))
            bounds = [side[name].model_dump(exclude={"statistic"}) for side in (now, then) if name in side]
            if len(bounds) == 1 or bounds[0] != bounds[1]:
                yield f"The {kind} for {criterion.statistic} was {old or 'none'}, and is {new or 'none'}."
    if claim.unit != before.unit and claim.controls_from_code:
        yield f"Its items were registered as {before.unit}."
    if claim.statistic != before.statistic and claim.controls_from_code:
        yield f"Its statistic was registered as the {before.statistic}."
    if (claim.controls.keys(), claim.controls_from_code) != (
        before.controls.keys(),
        before.controls_from_code,
    ):
        yield f"Its controls were: {', '.join(before.controls.values()) or 'none'}."
    yield from _value_changes("parameter", claim.parameters, before.parameters)


def _value_changes(kind: str, now: _Values, then: _Values) -> Iterator[str]:
    for name in {**then, **now}:
        if now.get(name) != then.get(name):
            yield f"The {kind} {name} was {then.get(name, 'absent')}, and is {now.get(name, 'absent')}."


def _stimulus_changes(
    subject: str | None, now: _Values, then: _Values, claimed: Collection[str]
) -> Iterator[str]:
    for table in {**then, **now}:
        new, old = now.get(table), then.get(table)
        if new == old:
            continue
        if not (isinstance(new, dict) and isinstance(old, dict)):
            yield f"The stimuli differ: {table} changed."
            continue
        if table in claimed:
            # An entry also rests on those that it names, such as the cycle that gives its examples.
            read = {subject, *_strings(new[subject])} if subject in new else new.keys()
            shared = [name for name in old if name in read and name in new]
            new, old = ({name: side[name] for name in shared} for side in (new, old))
        if differences := _differences(new, old):
            yield f"The {table} differ: {differences}."


def _differences(new: _Values, old: _Values) -> str:
    kinds = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": [name for name in old if name in new and old[name] != new[name]],
    }
    return "; ".join(f"{_listed(names)} {kind}" for kind, names in kinds.items() if names)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(f"“{name}”" for name in names[:_NAMED]) + more
