"""Loading a study's folder into a `Study`. Its modules are imported only when they are called for."""

import sys
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from caseback.claims.plan import Claim, Role
from caseback.errors import CasebackError
from caseback.inputs.checking import Table, checked
from caseback.inputs.plans import blaming
from caseback.planning.amending import refuse_unknown
from caseback.planning.discovery import is_free
from caseback.store.setup import Setup
from caseback.studies.study import Study, StudyFile, Wording

# Each optional field of a Study that a folder may give: its module, and its name there.
_OPTIONAL = {
    "schemas": ("preview", "TABLES"),
    "check": ("preview", "check"),
    "check_before_run": ("preview", "check_before_run"),
    "preview": ("preview", "preview"),
    "best_case": ("preview", "best_case"),
    "cost": ("capture", "cost"),
    "slowdown": ("capture", "SLOWDOWN"),
    "memory_needed": ("capture", "memory_needed"),
    "figures": ("figures", "figures"),
    "curves": ("figures", "curves"),
    "notes": ("notes", "notes"),
    "exports": ("exports", "exports"),
}

_seen: dict[Path, object] = {}  # by folder, its files' sizes and times when it was loaded


class _PlanToml(Table):
    suite: str = Study.suite
    order: int = Study.order
    on_request: bool = False
    needs: list[str] = []
    given: list[str] = []
    worded: list[str] = []
    twin: bool = False
    roles: list[Role] = ["model"]
    beside: list[Role] = []
    reads_text: bool = False
    files: dict[str, dict[str, str]] = {}
    settings: dict[str, Any] = {}
    quick: dict[str, Any] = {}
    claims: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class _Deferred:
    """A module's function or constant. For another role than the model's, `NAME_ROLE` comes first."""

    module: str
    name: str
    default: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        module = import_module(self.module) if find_spec(self.module) else None
        roles = [f"{self.name}_{given.role}" for given in arguments if isinstance(given, Setup)]
        for name in (*roles, self.name):
            if (found := getattr(module, name, None)) is not None:
                return found(*arguments) if callable(found) else found
        if self.default is None:
            raise CasebackError(f"The study has no function {self.name} in {self.module}. Write one.")
        return self.default(*arguments)


def from_folder(name: str, package: str) -> Study:
    """The study that the Python package `package` holds."""
    folder = Path(import_module(package).__path__[0])
    _seen.setdefault(folder, _stamp(folder))
    if not (folder / "plan.toml").exists():
        raise CasebackError(f"{package} was installed without its plan.toml. Ship the .toml files with it")
    plan = checked(_PlanToml, _tables(folder / "plan.toml"), "plan.toml")
    with blaming("plan.toml"):
        each = {id: claim.pop("each") for id, claim in plan.claims.items() if "each" in claim}
        claims = {id: checked(Claim, claim, f'claims."{id}"') for id, claim in plan.claims.items()}
        files = {key: _study_file(key, fields, package) for key, fields in plan.files.items()}
    section = folder / "section.html"
    study = Study(
        name,
        claims,
        _Deferred(f"{package}.capture", "capture"),
        _Deferred(f"{package}.analyse", "analyse"),
        **plan.model_dump(exclude={"claims", "files", "twin", "roles"}),
        roles=[*plan.roles, "twin"] if plan.twin else plan.roles,
        stimuli=_tables(folder / "stimuli.toml"),
        each=each,
        files=files,
        wording=checked(Wording, _tables(folder / "wording.toml"), "wording.toml"),
        section=section.read_text(encoding="utf-8") if section.exists() else None,
        package=package,
        folder=folder,
    )
    hooks: dict[str, Any] = {
        field: _Deferred(f"{package}.{module}", called, getattr(study, field))
        for field, (module, called) in _OPTIONAL.items()
    }
    return replace(study, **hooks)


def forget_if_edited(study: Study) -> bool:
    """Whether the study's folder has changed since it was loaded. If so, its modules are imported afresh."""
    assert study.folder
    if _seen.get(study.folder) == _stamp(study.folder):
        return False
    _seen.pop(study.folder, None)
    for module in [name for name in sys.modules if f"{name}.".startswith(f"{study.package}.")]:
        del sys.modules[module]
    invalidate_caches()
    return True


def _stamp(folder: Path) -> object:
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in files}


def _study_file(name: str, fields: dict[str, str], package: str) -> StudyFile:
    refuse_unknown(fields, ["help", "reader", "example", "options"], f"files.{name}")
    module, _, function = fields.get("reader", "").rpartition(".")
    if not module or not fields.keys() >= {"help", "example"}:
        raise CasebackError(f"files.{name} needs help, example and a reader of the form MODULE.FUNCTION")
    if not is_free(name):
        raise CasebackError(f"files.{name} needs a lower-case name that is not an option of a run")
    read = _Deferred(f"{package}.{module}", function)
    return StudyFile(fields["help"], read, fields["example"], fields.get("options", ""))


def _tables(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise CasebackError(f"{path.name} is not TOML: {error}") from error
