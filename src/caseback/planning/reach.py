"""Which claims a table `claims."ID"` of a user's plan reaches."""

from collections.abc import Iterator, Mapping

from caseback.claims.plan import Claim
from caseback.errors import CasebackError
from caseback.inputs.checking import nearest
from caseback.planning.amending import Values, amended, refuse_unknown

_PARTS = ("criteria", "gates", "parameters")


def is_prefix(key: str, id: str) -> bool:
    """Whether `key` names a family that holds the claim `id`, as "facts.handoff" does.

    A bare study's name is none: that is how TOML reads an id whose quotes were forgotten.
    """
    return "." in key and id.startswith(f"{key}.")


def with_prefixes(claim: Claim, id: str, amendments: Mapping[str, Values]) -> Claim:
    """`claim` under each table that names a prefix of its id, less what only other claims of it have."""
    for key in sorted((key for key in amendments if is_prefix(key, id)), key=len):
        given = dict(amendments[key])
        for part, table in _tables(given):
            given[part] = {name: value for name, value in table.items() if name in getattr(claim, part)}
        claim = amended(claim, given, key)
    return claim


def refuse_unreached(amendments: Mapping[str, Values], claims: Mapping[str, Claim]) -> None:
    """Refuse a table that reaches none of the `claims`, and a name in it that none which it reaches has."""
    for key, given in amendments.items():
        if key in claims:
            continue
        if not (reached := [claim for id, claim in claims.items() if is_prefix(key, id)]):
            known = [id for id in (id.removesuffix(".{}") for id in claims) if "." in id and "{}" not in id]
            related = [id for id in known if id.split(".")[0] == key.split(".")[0]] or known
            quote = "" if "." in key else f' Put the whole name in quotes, as in [claims."{related[0]}"].'
            raise CasebackError(f"there is no claim {key!r}.{quote} {nearest(key, related)}")
        for part, table in _tables(given):
            names = dict.fromkeys(name for claim in reached for name in getattr(claim, part))
            refuse_unknown(table, names, f'claims."{key}".{part}')


def _tables(given: Values) -> Iterator[tuple[str, dict[str, object]]]:
    return ((part, table) for part in _PARTS if isinstance(table := given.get(part), dict))
