"""A user's plan file, and the registration beside it. See docs/your-plan.md."""

import json
import os
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from caseback import migration
from caseback.claims.plan import Registration
from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs import arguments
from caseback.inputs.checking import as_typed, checked, closest
from caseback.inputs.files import read_text
from caseback.inputs.text import DEFAULT_TEXT
from caseback.records import FORMAT

MOST_MEGABYTES = 2
KEYS = ("format", "studies", "files", "claims")  # any other key is a study's name
_MOST_REGISTERED_MEGABYTES = 200


PlanSource = str | os.PathLike | Mapping[str, object]  # a plan file, or its tables


@dataclass(frozen=True)
class PlanFile:
    """What the user asks for."""

    name: str = "the plan"
    studies: list[str] | None = None
    sections: dict[str, object] = field(default_factory=dict)  # by study, its settings and stimuli
    claims: dict[str, dict[str, object]] = field(default_factory=dict)  # by claim, the changes to it
    files: dict[str, Path] = field(default_factory=dict)  # `text`, and those that studies declare
    registration: Registration | None = None

    @property
    def text(self) -> Path:
        """The ordinary text: the user's, or else the built-in one."""
        return self.files.get("text", DEFAULT_TEXT)

    def with_files(self, files: Mapping[str, str | os.PathLike | None]) -> "PlanFile":
        """The plan with these files in the place of those that it names. None changes nothing."""
        given = {name: arguments.path(path, name) for name, path in files.items() if path is not None}
        return replace(self, files=self.files | given)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put a file's name before the refusals that are raised here."""
    try:
        yield
    except CasebackError as error:
        raise CasebackError(f"In {name}, {error}") from error


def read_plan(source: PlanSource | None) -> PlanFile:
    """A plan file with its registration, or the same tables as a dict. None is the built-in plan."""
    if source is None:
        return PlanFile()
    if isinstance(source, Mapping):
        return _from_tables({"format": FORMAT, **source}, PlanFile.name, Path())
    path = arguments.path(source, "plan")
    try:
        tables = tomllib.loads(as_typed(read_text(path, MOST_MEGABYTES)))
    except (ValueError, RecursionError) as error:
        raise CasebackError(f"{path} is not TOML: {error}. `caseback init` writes an example.") from error
    written, beside = _from_tables(tables, str(path), path.parent), registration_path(path)
    return replace(written, registration=read_registration(beside)) if beside.exists() else written


def registration_path(plan: Path) -> Path:
    """Where the registration of the plan file `plan` is kept."""
    return plan.with_suffix(".registered.json")


def read_registration(path: Path) -> Registration:
    """The registration in the file `path`."""
    try:
        content = json.loads(read_text(path, _MOST_REGISTERED_MEGABYTES))
        if isinstance(content, dict) and isinstance(content.get("format"), int):
            _refuse_newer(content["format"], str(path))
        return Registration.model_validate(content)
    except (ValueError, RecursionError) as error:
        raise CasebackError(
            f"{path} has changed since `caseback register` wrote it, or is no registration. Restore it."
        ) from error


def _from_tables(tables: Mapping[str, object], name: str, folder: Path) -> PlanFile:
    with blaming(name):
        if "format" not in tables:
            misspelt = [key for key in tables if closest(key, ["format"])]
            seen = f", and {misspelt[0]!r} is not a key" if misspelt else ""
            raise CasebackError(f"the format is missing{seen}. Begin the file with `format = {FORMAT}`.")
        version = checked(int, tables["format"], "format")
        if version < 1:
            raise CasebackError(f"there is no format {version}. Write `format = {FORMAT}`.")
    _refuse_newer(version, name)
    tables, changes = migration.plan(tables)
    for change in changes:
        warnings.warn(f"{name}: {change}", CasebackWarning, stacklevel=2)
    with blaming(name):
        files = checked(dict, tables.get("files", {}), "files")
        studies = tables.get("studies")
        studies = list(studies) if isinstance(studies, tuple) else studies
        if studies == []:
            raise CasebackError(
                "studies: It is empty. Name a study, or remove the line to run the usual ones."
            )
        return PlanFile(
            name,
            checked(list[str] | None, [studies] if isinstance(studies, str) else studies, "studies"),
            {key: value for key, value in tables.items() if key not in KEYS},
            checked(dict[str, dict], tables.get("claims", {}), "claims"),
            {
                key: folder / arguments.path(path, f"files.{key}")
                for key, path in files.items()
                if path is not None
            },
        )


def _refuse_newer(version: int, name: str) -> None:
    if version > FORMAT:
        raise CasebackError(
            f"{name} has format {version}, and this Caseback reads up to {FORMAT}. Upgrade Caseback."
        )
