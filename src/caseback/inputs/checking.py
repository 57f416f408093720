"""Checking what a user has written, with messages that give the place and name the nearest key."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from caseback.errors import CasebackError

_CAUSES = {
    "missing": "This key is missing",
    "string_type": "Give text, in quotes",
    "int_type": "Give a whole number, without quotes",
    "float_type": "Give a number, without quotes",
    "list_type": "Give a list, in square brackets",
    "dict_type": "Give a table",
    "model_type": "Give a table",
}


def as_typed(text: str) -> str:
    """Text that looks the same must give the same tokens: accents are composed, and spaces are plain."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name of which `name` may be a misspelling."""
    return next(iter(get_close_matches(str(name).lower(), list(known), 1)), None)


def nearest(name: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not known."""
    choices = list(known)
    if not choices:
        return "Remove it."
    guess = f"Did you mean {match!r}? " if (match := closest(name, choices)) else ""
    return f"{guess}Choose from {', '.join(choices)}."


class Table(BaseModel):
    """A table that a user writes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def checked(schema: Any, value: object, where: str) -> Any:
    """`value` as `schema`, or a refusal that says where in the table `where` the first fault is.

    Nothing is converted: `7` is not text, and `"7"` is not a number.
    """
    try:
        return TypeAdapter(schema).validate_python(value, strict=True)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the more useful to name.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        place, cause = fault["loc"], _CAUSES.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        if fault["type"] == "extra_forbidden":
            place, key = place[:-1], str(place[-1])
            cause = f"There is no key {key!r}. {nearest(key, _keys_at(schema, place))}"
        steps = "".join(f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in place if s != "[key]")
        cause = cause.replace(" after validation", "").rstrip(".")
        raise CasebackError(f"{where}{steps}: {cause[0].upper()}{cause[1:]}.") from error


def _keys_at(schema: Any, place: Sequence[int | str]) -> Iterable[str]:
    if get_origin(schema) in (Annotated, Union, UnionType):
        return _keys_at(get_args(schema)[0], place)
    if not place:
        return schema.model_fields
    inner = get_args(schema)[-1] if get_origin(schema) else schema.model_fields[place[0]].annotation
    return _keys_at(inner, place[1:])
