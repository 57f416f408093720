"""How each claim differs from the one that was registered."""

from collections.abc import Collection, Iterator, Mapping

from caseback.claims.plan import Claim, StudyPlan

_NAMED = 5  # entries named in one sentence
_Values = Mapping[str, object]  # settings, parameters or tables of stimuli, by name


def marked(
    name: str, asked: Mapping[str, StudyPlan], fixed: Mapping[str, StudyPlan], claimed_tables: Collection[str]
) -> StudyPlan:
    """The study `name` as it is `asked` for, with each claim marked as registered if it is as `fixed`.

    The entries of `claimed_tables` have claims of their own, so a new cycle changes no other cycle's claim.
    """
    study, registered = asked[name], fixed[name]
    shared = list(_value_changes("setting", study.settings, registered.settings))
    for need in study.needs:
        shared += _value_changes(f"{need} setting", asked[need].settings, fixed[need].settings)
    if study.text != registered.text:
        shared.append("The ordinary text is not the registered one.")
    claims = {}
    for id, claim in study.claims.items():
        if (before := registered.claims.get(id)) is None:
            changes = ["This claim is not in the registered plan."]
        else:
            stimuli = _stimulus_changes(claim.subject, study.stimuli, registered.stimuli, claimed_tables)
            changes = [*_claim_changes(claim, before), *stimuli, *shared]
        claims[id] = claim.model_copy(update={"registered": not changes, "change": " ".join(changes) or None})
    return study.model_copy(update={"claims": claims})


def brought_up_to_date(frozen: StudyPlan, usual: StudyPlan, asked: StudyPlan) -> StudyPlan:
    """A registered study, with what a later release has added to or taken from its built-in plan, `usual`.

    The user has changed nothing by leaving a new setting, parameter or table at its built-in value.
    """
    claims = dict(frozen.claims)
    for id, claim in frozen.claims.items():
        names = (name for name in usual.claims if name.replace("{}", claim.subject or "") == id)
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
    if claim.rule != before.rule:
        yield f"It was registered under the rule “{before.rule}”, and is judged under “{claim.rule}”."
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
    if claim.controls.keys() != before.controls.keys():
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
        names = list(old | new)
        if table in claimed:
            # An entry also rests on those that it names, such as the cycle that gives its examples.
            own = {subject, *_strings(new[subject])} if subject in new else set(names)
            names = [name for name in names if name in own and name in old and name in new]
        kinds = {
            "added": [name for name in names if name not in old],
            "removed": [name for name in names if name not in new],
            "changed": [name for name in names if name in old and name in new and old[name] != new[name]],
        }
        if parts := [f"{_listed(entries)} {kind}" for kind, entries in kinds.items() if entries]:
            yield f"The {table} differ: {'; '.join(parts)}."


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(f"“{name}”" for name in names[:_NAMED]) + more
