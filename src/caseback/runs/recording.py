"""What the manifest says of the model: its name as typed, and no folder of this machine beyond that."""

import os
from pathlib import Path
from typing import Any

from caseback.errors import without_folders
from caseback.model.model import Model
from caseback.model.record import ModelRecord


def as_recorded(record: ModelRecord, given: Any) -> ModelRecord:
    """The record of the model that the run was `given`, as a name or already loaded."""
    checks = [
        {key: without_folders(value) if isinstance(value, str) else value for key, value in check.items()}
        for check in record.checks
    ]
    return record.model_copy(update={"name": _name(record.name, given), "checks": checks})


def place_of(name: str) -> Path:
    """Where a model's name leads, if it is a folder's."""
    return Path(os.path.normpath(Path.cwd() / os.path.expanduser(name)))  # noqa: PTH111 (pathlib's can raise)


def _name(name: str, given: Any) -> str:
    path, home = Path(name), Path.home()
    module = given.network.module if isinstance(given, Model) else given
    # A loaded adapter goes by the name of its base, which was read from a file.
    bases = [config.base_model_name_or_path for config in getattr(module, "peft_config", {}).values()]
    if path.is_absolute() and name in bases:
        return path.name
    passes_home = path.is_absolute() or (".." in path.parts and home.name in path.parts)
    if passes_home and home.name and place_of(name).is_relative_to(home):
        return str("~" / place_of(name).relative_to(home))
    return name
