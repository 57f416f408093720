"""Writing over a file, so that a write which fails leaves what was there."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from caseback.errors import CasebackError
from caseback.inputs import arguments

_RERUN = "Mend that and run the same command: finished work is kept."


def write_atomically(path: Path, data: bytes | Iterable[bytes], remedy: str = _RERUN) -> None:
    """Write a file, which may come in pieces, whole or not at all. It keeps its permissions."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        try:
            with partial.open("xb") as file:
                with suppress(OSError):  # The file is new, or its disk has no permissions.
                    shutil.copymode(path, partial)
                file.writelines([data] if isinstance(data, bytes) else data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise CasebackError(f"Cannot write {path}: {error.strerror}. {remedy}") from error


def save_as(path: str | os.PathLike, data: bytes) -> None:
    """As `write_atomically`, to a path that a user gave. A link still leads to the file afterwards."""
    file = arguments.path(path, "path")
    if file.exists() and not file.is_file():
        raise CasebackError(f"Cannot write {file}: it is a folder or a device. Give a file's path.")
    write_atomically(file.resolve() if file.is_symlink() else file, data, "Mend that, or give another path.")
