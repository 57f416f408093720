"""Replacing a finished run, so that neither a mistake nor an interruption loses it.

The new run is made in `rerun/`, and takes the old one's place only when it is whole. Captures that no longer
belong to the run are kept in `spare/`, from where a later run takes them back.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from caseback.errors import CasebackError
from caseback.hashing import digest
from caseback.records import as_json
from caseback.store.folder import MANIFEST, PUBLISHED, DamagedRunError, Folder, capture_file
from caseback.store.manifest import CaptureRecord, Manifest

RERUN, SPARE = "rerun", "spare"
_INCOMING = ".incoming"  # a whole rerun, whose files are being moved into place


def set_aside(folder: Folder, source: Folder, name: str, record: CaptureRecord) -> None:
    """Copy a capture of `source` to the spares of `folder`, unless it is damaged."""
    with suppress(DamagedRunError):
        data, stem = source.capture_bytes(name, record), _spare_name(name, record.key)
        folder.write(f"{stem}.safetensors", data)
        folder.write(f"{stem}.json", as_json(record))


def spare(folder: Folder, name: str, key: str) -> tuple[CaptureRecord, bytes] | None:
    """The spare capture with this key and its bytes, if there is one and it is undamaged."""
    stem = _spare_name(name, key)
    with suppress(DamagedRunError):
        record, data = folder.parse(f"{stem}.json", CaptureRecord), folder.read(f"{stem}.safetensors")
        if (record.key, record.sha256) == (key, digest(data)):
            return record, data
    return None


def drop_spares_in_use(folder: Folder, manifest: Manifest) -> None:
    """Remove the spare copies of captures that belong to the run again."""
    with suppress(OSError):  # They only take room.
        for name, record in manifest.captures.items():
            for suffix in ("json", "safetensors"):
                folder.inside(f"{_spare_name(name, record.key)}.{suffix}").unlink(missing_ok=True)
        folder.inside(SPARE).rmdir()


def replace_with_rerun(folder: Folder) -> None:
    """Put the finished run of `rerun/` in the place of the folder's own. The caller holds the lock."""
    rerun = folder.subfolder(RERUN)
    kept = rerun.manifest().captures
    for name, record in folder.manifest().captures.items():
        if name not in kept or kept[name].key != record.key:
            set_aside(folder, folder, name, record)
    try:
        with _moving(folder):  # One step, after which anyone who finds the folder can finish the move.
            rerun.path.rename(folder.subfolder(_INCOMING).path)
        finish_replacing(folder)
    except KeyboardInterrupt:
        finish_replacing(folder)
        raise


def is_being_replaced(folder: Folder) -> bool:
    """Whether a whole rerun has been moved only in part, as when the process was killed."""
    return (folder.path / _INCOMING).exists()


def finish_replacing(folder: Folder) -> None:
    """Move what is left of a whole rerun into place, the manifest last. The caller holds the lock."""
    if not is_being_replaced(folder):
        return
    incoming = folder.subfolder(_INCOMING)
    with _moving(folder):
        if (incoming.path / MANIFEST).exists():
            old, new = folder.manifest().captures, incoming.manifest().captures
            for name in old.keys() - new.keys():
                folder.inside(capture_file(name)).unlink(missing_ok=True)
            for file in (*map(capture_file, new), *PUBLISHED, MANIFEST):
                if (source := incoming.inside(file)).exists():
                    folder.inside(file).parent.mkdir(exist_ok=True)
                    source.replace(folder.inside(file))
        shutil.rmtree(incoming.path)


@contextmanager
def _moving(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CasebackError(
            f"Cannot move the new run into {folder.path}: {error.strerror}. "
            "Mend that and run the same command: finished work is kept."
        ) from error


def _spare_name(name: str, key: str) -> str:
    return f"{SPARE}/{name}.{digest(key.encode())[:16]}"  # A manifest's key could hold anything.
