"""The parts of unfinished captures on disk. They are removed once their capture is whole."""

import shutil
from collections.abc import Mapping
from contextlib import suppress

from caseback.hashing import digest
from caseback.store.folder import DamagedRunError, Folder

PARTS = "parts"


def save(folder: Folder, key: str, parts: Mapping[str, bytes]) -> None:
    """Write parts of the capture whose inputs hash to `key`. Each file's name holds its own hash."""
    for name, data in parts.items():
        folder.write(f"{PARTS}/{key}/{name}.{digest(data)}", data)


def load(folder: Folder, key: str) -> dict[str, bytes]:
    """The saved parts of that capture, by name. One that is damaged is left out, and so is made again."""
    parts = {}
    for path in folder.subfolder(PARTS).subfolder(key).path.glob("*"):
        with suppress(DamagedRunError):
            data = folder.read(f"{PARTS}/{key}/{path.name}")
            if path.suffix == f".{digest(data)}":
                parts[path.stem] = data
    return parts


def remove(folder: Folder, key: str = "") -> None:
    """Remove that capture's parts or, with no `key`, those of every capture."""
    shutil.rmtree(folder.subfolder(PARTS).subfolder(key).path, ignore_errors=True)
