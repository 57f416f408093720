"""A user's plan file, and the registration beside it. See docs/your-plan.md."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from caseback.claims.plan import Registration
from caseback.errors import CasebackError
from caseback.inputs.checking import Table, as_typed, checked, nearest, read_text

FORMAT = 1  # of plans and of registrations. A later release reads every earlier format.
MOST_MEGABYTES = 2
KEYS = ("format", "studies", "files", "claims")  # any other key is a study's name
_MOST_REGISTERED_MEGABYTES = 200


class _Files(Table):
    facts: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class PlanFile:
    """What the user asks for. `sections` holds each study's settings and stimuli."""

    name: str = "the plan"
    studies: list[str] | None = None
    sections: dict[str, Any] = field(default_factory=dict)
    claims: dict[str, Any] = field(default_factory=dict)
    facts: Path | None = None
    text: Path | None = None
    registration: Registration | None = None


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put a file's name before the refusals that are raised here."""
    try:
        yield
    except CasebackError as error:
        raise CasebackError(f"In {name}, {error}") from error


def read_plan(
    source: str | os.PathLike | Mapping[str, Any] | None,
    facts: str | os.PathLike | None = None,
    text: str | os.PathLike | None = None,
) -> PlanFile:
    """`facts` and `text` take the place of the files that the plan names."""
    if source is None:
        plan = PlanFile()
    elif isinstance(source, Mapping):
        plan = _from_tables({"format": FORMAT, **source}, PlanFile.name, Path())
    else:
        path = Path(source)
        try:
            tables = tomllib.loads(as_typed(read_text(path, MOST_MEGABYTES)))
        except (ValueError, RecursionError) as error:
            raise CasebackError(f"{path} is not TOML: {error}. `caseback init` writes an example.") from error
        plan = replace(_from_tables(tables, str(path), path.parent), registration=read_registration(path))
    return replace(plan, facts=Path(facts) if facts else plan.facts, text=Path(text) if text else plan.text)


def registration_path(plan: Path) -> Path:
    return plan.with_suffix(".registered.json")


def read_registration(plan: Path) -> Registration | None:
    if not (path := registration_path(plan)).exists():
        return None
    try:
        content = json.loads(read_text(path, _MOST_REGISTERED_MEGABYTES))
        if isinstance(content, dict) and isinstance(content.get("format"), int):
            _refuse_newer(content["format"], str(path))
        return Registration.model_validate(content)
    except (ValueError, RecursionError) as error:
        raise CasebackError(
            f"{path} has changed since `caseback register` wrote it. Restore it, or delete it."
        ) from error


def _from_tables(tables: dict[str, Any], name: str, folder: Path) -> PlanFile:
    with blaming(name):
        if "format" not in tables:
            misspelt = [key for key in tables if "mean" in nearest(key, ["format"])]
            seen = f", and {misspelt[0]!r} is not a key" if misspelt else ""
            raise CasebackError(f"the format is missing{seen}. Begin the file with `format = {FORMAT}`.")
        version = checked(int, tables["format"], "format")
        if version < 1:
            raise CasebackError(f"there is no format {version}. Write `format = {FORMAT}`.")
    _refuse_newer(version, name)
    with blaming(name):
        files = checked(_Files, tables.get("files", {}), "files")
        studies = tables.get("studies")
        return PlanFile(
            name,
            checked(list[str] | None, [studies] if isinstance(studies, str) else studies, "studies"),
            {key: value for key, value in tables.items() if key not in KEYS},
            checked(dict[str, dict], tables.get("claims", {}), "claims"),
            folder / files.facts if files.facts else None,
            folder / files.text if files.text else None,
        )


def _refuse_newer(version: int, name: str) -> None:
    if version > FORMAT:
        raise CasebackError(
            f"{name} has format {version}, and this Caseback reads up to {FORMAT}. Upgrade Caseback."
        )
