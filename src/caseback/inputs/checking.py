"""What every reader of a user's file shares: size limits, UTF-8, and messages that name the nearest key."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from caseback.errors import CasebackError

MEGABYTE = 1 << 20


def read_bytes(path: Path, megabytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(megabytes * MEGABYTE + 1)
    except OSError as error:
        raise CasebackError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > megabytes * MEGABYTE:
        raise CasebackError(f"{path} is over the limit of {megabytes} MB. Give a part of it.")
    return data


def read_text(path: Path, megabytes: int) -> str:
    try:
        return read_bytes(path, megabytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise CasebackError(f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from error


def nearest(name: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not known."""
    choices = list(known)
    near = "".join(f"Did you mean {match!r}? " for match in get_close_matches(name.lower(), choices, 1))
    return f"{near}Choose from {', '.join(choices)}." if choices else "Remove it."


class Table(BaseModel):
    """A table that a user writes. Nothing is converted: `7` is not text, and `"7"` is not a number."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise ValueError(f"There is no key {key!r}. {nearest(str(key), known)}")
        return given


def checked(schema: Any, value: Any, where: str) -> Any:
    """`value` as `schema`, or a refusal that says where in the table `where` the first fault is."""
    try:
        return TypeAdapter(schema).validate_python(value, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        steps = [f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in fault["loc"] if s != "[key]"]
        cause = fault["msg"].removeprefix("Value error, ").replace("Field required", "This key is missing")
        cause = cause.replace("dictionary", "table").replace(" after validation", "")
        if fault["type"] == "string_type":
            cause += ". Put it in quotes"
        raise CasebackError(f"{(where + ''.join(steps)).lstrip('.')}: {cause.rstrip('.')}.") from error
