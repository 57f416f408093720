"""Where the installed studies are, and which files they take. No study is imported, so `--help` is quick."""

import keyword
import tomllib
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from caseback.hashing import PACKAGE

# A file's name becomes a flag and a keyword of a run, so it cannot be one that a run has already.
TAKEN = {
    *("model", "models", "study", "studies", "out", "quick", "dry_run", "seed", "plan", "text", "progress"),
    *("cluster", "tokenizer", "revision", "dtype", "device", "bos", "no_bos", "chat", "chat_option"),
    *("chat_options", "chat_frame", "special", "engine", "untrained", "trust_remote_code", "help", "workers"),
    *("base", "registration", "table"),
}


def is_free(name: str) -> bool:
    """Whether a study's file may have this name."""
    return name.isidentifier() and name.islower() and not keyword.iskeyword(name) and name not in TAKEN


def flag(name: str) -> str:
    """The command-line flag of the file `name`."""
    return "--" + name.replace("_", "-")


def packages() -> dict[str, str]:
    """Each study's package, by the study's name. A built-in name cannot be taken."""
    others = {point.name: point.value for point in entry_points(group="caseback.studies")}
    built_in = sorted(plan.parent.name for plan in PACKAGE.glob("studies/*/plan.toml"))
    return others | {name: f"caseback.studies.{name}" for name in built_in}


def study_files() -> dict[str, str]:
    """The help for each file that an installed study takes, by the file's name."""
    helps: dict[str, str] = {}
    for package in packages().values():
        with suppress(Exception):  # The catalogue names a broken study, to the commands that use studies.
            files = tomllib.loads(_plan_of(package).read_text(encoding="utf-8-sig")).get("files", {})
            helps |= {name: str(file["help"]) for name, file in files.items() if is_free(name)}
    return helps


def _plan_of(package: str) -> Path:
    top, *inner = package.split(".")
    spec = find_spec(top)  # For a dotted name, this would import the packages above it.
    roots = (spec and spec.submodule_search_locations) or []
    return next(plan for root in roots if (plan := Path(root, *inner, "plan.toml")).exists())
