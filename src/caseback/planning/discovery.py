"""Where the installed studies are, and which files they take. No study is imported, so `--help` is quick."""

import keyword
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from caseback.hashing import PACKAGE

# A file's name becomes a flag and a keyword of a run, so it cannot be one that a run has already.
TAKEN = {
    *("model", "models", "study", "studies", "out", "quick", "dry_run", "seed", "plan", "text", "progress"),
    *("cluster", "tokenizer", "revision", "dtype", "device", "bos", "no_bos", "chat", "chat_option"),
    *("chat_options", "chat_frame", "special", "engine", "untrained", "trust_remote_code", "help", "workers"),
}


@dataclass(frozen=True)
class StudyFile:
    """A file that users may give a study: the table `[files.NAME]` of its plan.toml."""

    name: str
    help: str  # for the flag --NAME
    reader: str  # MODULE.FUNCTION, within the study's package
    example: str  # a file's name, for `caseback init`
    options: str = ""  # a table of the study's section in a plan, which the reader takes after the path

    def __post_init__(self) -> None:
        if not all(isinstance(value, str) for value in vars(self).values()) or "." not in self.reader:
            raise ValueError(
                f"files.{self.name} needs help, example and a reader of the form MODULE.FUNCTION"
            )
        is_word = self.name.isidentifier() and self.name.islower() and not keyword.iskeyword(self.name)
        if not is_word or self.name in TAKEN:
            raise ValueError(f"files.{self.name} needs a lower-case name that is not an option of a run")


def flag(name: str) -> str:
    """The command-line flag of the file `name`."""
    return "--" + name.replace("_", "-")


def packages() -> dict[str, str]:
    """Each study's package, by the study's name. A built-in name cannot be taken."""
    others = {point.name: point.value for point in entry_points(group="caseback.studies")}
    built_in = sorted(plan.parent.name for plan in PACKAGE.glob("studies/*/plan.toml"))
    return others | {name: f"caseback.studies.{name}" for name in built_in}


def files_in(tables: Mapping[str, Mapping[str, str]]) -> dict[str, StudyFile]:
    """The files that the table `files` of a plan.toml declares, by name."""
    return {name: StudyFile(name, **fields) for name, fields in tables.items()}


def study_files() -> dict[str, StudyFile]:
    """The files that any installed study takes, by name."""
    files: dict[str, StudyFile] = {}
    for package in packages().values():
        with suppress(Exception):  # The catalogue names a broken study, to the commands that use studies.
            plan = tomllib.loads(_plan_of(package).read_text(encoding="utf-8"))
            files |= files_in(plan.get("files", {}))
    return files


def _plan_of(package: str) -> Path:
    top, *inner = package.split(".")
    spec = find_spec(top)  # For a dotted name, this would import the packages above it.
    roots = (spec and spec.submodule_search_locations) or []
    return next(plan for root in roots if (plan := Path(root, *inner, "plan.toml")).exists())
