"""A user's plan of an earlier format, as tables to lay over today's built-in plans.

The tables are not checked yet. Whatever is malformed is left as it is, for the usual message to name.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

Keys = tuple[str, ...]  # a way through nested tables

_RULE = (
    "This plan has format 1, and is judged under today's rule: a one-sided 95% bound must meet each "
    "threshold, where the estimate once sufficed. It is laid over today's built-in plans, which have more "
    "controls and wordings."
)
_CHOOSE_A_DEPTH = ("faces", "turns", "halfsteps", "languages")
_MOST_WORDINGS = {
    "faces": (10, 26),
    "turns": (14, 48),
    "halfsteps": (8, 16),
    "languages": (8, 32),
}  # quick, full
_USUAL_ACCURACY = 0.6
_LEAST_ACCURACY = 0.001  # A setting must be above 0.
_SCREENING_GATES = {"turns": "shift", "languages": "answered"}  # by study
_REWORDED = {
    ("facts", "relations"): ("capitals", "languages", "past tenses"),
    ("lens", "kinds"): (
        *("capitals", "currencies", "opposites", "past tenses", "sequences"),
        *("sums", "lists", "quoted words", "code"),
    ),
}


class _Change(NamedTuple):
    """What to put at `keys`, where None removes the key, and what to tell the user."""

    keys: Keys
    value: object
    sentence: str | None = None


def upgraded_plan(tables: Mapping[str, object]) -> tuple[dict[str, object], list[str]]:
    """Today's tables for a plan's own, and sentences to warn the user with. `format` is left as it is."""
    plan, format = dict(tables), tables.get("format")
    sentences = [_RULE] if format == 1 else []
    steps = [_swap_gates, _fixed_depths, _accuracies, _all_wordings, _replaced_stimuli] if format == 1 else []
    # A plan that is given as a dict has no format of its own, so these two are tried on every plan.
    for step in (*steps, _answered_sums, _neighbours):
        for keys, value, sentence in list(step(plan)):
            if _can_take(plan, keys) and (value is None or _at(plan, keys) is None):
                plan = _with(plan, keys, value)
                sentences += [sentence] if sentence else []
    has_carrier = format == 1 and isinstance(_at(plan, ("concepts", "carrier")), str)
    if has_carrier and _at(plan, ("concepts", "rewordings")) is None:
        sentences.append(
            "Words are now read in several neutral sentences: concepts.carrier, and then some built-in "
            "English ones. Give concepts.rewordings to use your own."
        )
    return plan, sentences


def _answered_sums(plan: dict[str, object]) -> Iterator[_Change]:
    """Answering two steps was a criterion of `turns.compose`, and is now the claim `turns.sum`."""
    for id in _claims_of(plan, "turns.compose"):
        keys, heir = ("claims", id, "criteria", "answered"), id.replace("compose", "sum", 1)
        if isinstance(bounds := _at(plan, keys), dict):
            yield _Change(("claims", heir, "criteria", "answered"), bounds)
            yield _Change(
                keys, None, f'claims."{id}".criteria.answered is dropped there, and goes to {heir}.'
            )


def _neighbours(plan: dict[str, object]) -> Iterator[_Change]:
    """Half steps are now screened as they are asked, which would drop those that a lowered gate lets in."""
    gates = (_table(plan, ("claims", id, "gates", "neighbours")) for id in _claims_of(plan, "halfsteps"))
    yield from _lowered("halfsteps", list(map(_floor, gates)))


def _swap_gates(plan: dict[str, object]) -> Iterator[_Change]:
    """A swap had the gates `plain` and `shift`. It has one now, since plain prompts alone can test it."""
    for id in _claims_of(plan, "use.span"):
        keys, where = ("claims", id, "gates"), f'claims."{id}".gates'
        gates = _table(plan, keys)
        if isinstance(gates.get("shift"), dict) and "edited" not in gates:
            yield _Change((*keys, "edited"), gates["shift"], f"{where}.shift is now called `edited`.")
            yield _Change((*keys, "shift"), None)
        if isinstance(gates.get("plain"), dict):
            dropped = f"{where}.plain is dropped, as the gate `edited` covers the plain prompts too."
            yield _Change((*keys, "plain"), None, dropped)


def _fixed_depths(plan: dict[str, object]) -> Iterator[_Change]:
    """Today's plans choose a depth on half of the wordings, and would use the user's only to break ties."""
    places = {
        f'claims."{id}".parameters': ("claims", id, "parameters")
        for study in _CHOOSE_A_DEPTH
        for id in _claims_of(plan, study)
    }
    for where, keys in {**places, "use.settings": ("use", "settings")}.items():
        if "depth" in _table(plan, keys):
            yield _Change((*keys, "choose"), False, f"{where}.choose is set to false, to keep your depth.")


def _accuracies(plan: dict[str, object]) -> Iterator[_Change]:
    """Wordings are now screened as they are asked, which would drop those that a lowered gate lets in."""
    edited = _number(_at(plan, ("use", "settings", "accuracy")))
    wanted = {"faces": [edited], "turns": [edited], "languages": []}
    for study, gate in _SCREENING_GATES.items():
        wanted[study] += [
            _floor(_table(plan, ("claims", id, "gates", gate))) for id in _claims_of(plan, study)
        ]
    for study, floors in wanted.items():
        yield from _lowered(study, floors)


def _lowered(study: str, floors: list[float | None]) -> Iterator[_Change]:
    if lower := [floor for floor in floors if floor is not None and floor < _USUAL_ACCURACY]:
        accuracy = float(max(min(lower), _LEAST_ACCURACY))
        sentence = f"{study}.settings.accuracy is set to {accuracy:g}, the lowest that the plan asks for."
        yield _Change((study, "settings", "accuracy"), accuracy, sentence)


def _floor(bounds: dict[object, object]) -> float | None:
    """The least value that a gate lets in, or None if it keeps its built-in `at_least`."""
    at_least = 0 if bounds.get("at_least") is False else _number(bounds.get("at_least"))
    return None if at_least is None else max(at_least, _number(bounds.get("above")) or 0)


def _all_wordings(plan: dict[str, object]) -> Iterator[_Change]:
    """There was no limit on wordings. A user's setting holds in a full run too, so it must not lower that."""
    cycles = _table(plan, ("faces", "cycles")).values()
    languages = _table(plan, ("languages", "languages")).values()
    translated = [cycle for language in languages for cycle in _table(language, ("cycles",)).values()]
    counts = {
        "faces": list(map(_wordings, cycles)),
        "turns": list(map(_wordings, cycles)),
        "halfsteps": [len(_list(sets)) for sets in _table(plan, ("halfsteps", "halfsteps")).values()],
        "languages": list(map(_wordings, translated)),
    }
    for study, (quick, full) in _MOST_WORDINGS.items():
        if (written := max(counts[study], default=0)) > quick:
            most = max(written, full)
            sentence = f"{study}.settings.wordings is set to {most}, so that all of your wordings are asked."
            yield _Change((study, "settings", "wordings"), most, sentence)


def _wordings(cycle: object) -> int:
    """Each format has as many as the synonyms of the shift with the most."""
    count = 0
    for form in _list(_at(cycle, ("formats",))):
        shifts = [*_table(form, ("wordings",)).values(), *_table(form, ("two_steps",)).values()]
        count += max(map(len, map(_list, shifts)), default=0)
    return count


def _replaced_stimuli(plan: dict[str, object]) -> Iterator[_Change]:
    """Built-in entries have gained keys, which would be merged into what the user put in their place."""
    for keys, names in _REWORDED.items():
        for name in names:
            if _table(plan, (*keys, name)):
                where = f'{".".join(keys)}."{name}"'
                yield _Change(
                    (*keys, name, "rewordings"), [], f"{where} is asked without today's rewordings."
                )
    hours = _at(plan, ("faces", "cycles", "hours", "values"))
    if isinstance(hours, list) and "1:00" not in hours:
        yield _Change(("faces", "cycles", "hours", "first"), False)


def _claims_of(plan: dict[str, object], start: str) -> list[str]:
    return [id for id in _table(plan, ("claims",)) if isinstance(id, str) and id.startswith(f"{start}.")]


def _at(tables: object, keys: Keys) -> object:
    for key in keys:
        tables = tables.get(key) if isinstance(tables, dict) else None
    return tables


def _table(tables: object, keys: Keys) -> dict[object, object]:
    found = _at(tables, keys)
    return found if isinstance(found, dict) else {}


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _can_take(tables: object, keys: Keys) -> bool:
    """Whether everything on the way to the last key is a table, or is not there yet."""
    return isinstance(tables, dict) and (len(keys) == 1 or _can_take(tables.get(keys[0], {}), keys[1:]))


def _with(tables: dict, keys: Keys, value: object) -> dict[str, object]:
    """A copy with `value` at `keys`. The user's own tables are never changed."""
    key, *rest = keys
    if rest:
        return tables | {key: _with(tables.get(key, {}), tuple(rest), value)}
    return (
        {name: kept for name, kept in tables.items() if name != key}
        if value is None
        else tables | {key: value}
    )
