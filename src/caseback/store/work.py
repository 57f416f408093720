"""The work of a run that is not finished: its captures and their parts, kept by key in `unfinished/`.

The findings and the page are written there too. Everything then moves into the run's folder, the manifest
last, so a finished run stands until its replacement is whole.
"""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from caseback.errors import CasebackError
from caseback.hashing import digest
from caseback.store.folder import MANIFEST, PUBLISHED, Folder, capture_file
from caseback.store.manifest import CaptureRecord, DamagedRunError, Manifest

WHOLE = "whole"  # the name of a capture among its parts
_FALLBACKS, _INCOMING = "fallbacks.json", "incoming.json"
_LEFT_BEHIND = (".*.partial", "spare", "parts", "rerun", ".incoming")  # by a kill, or by an earlier release


class Work(Folder):
    """It reads as a run's folder does. A capture that it lacks is read from the folder of the `run`."""

    def __init__(self, run: Folder) -> None:
        super().__init__(run.path / "unfinished")
        self.run = run
        if self.path.is_symlink():
            raise DamagedRunError(f"{self.path} is a link, and a run makes none. Remove it.")

    def begun(self) -> Manifest | None:
        """The manifest of a run that was begun beside the folder's own."""
        with suppress(CasebackError):
            return self.manifest()
        return None

    def keep(self, key: str, parts: Mapping[str, bytes], fallbacks: list[str]) -> None:
        """Save parts of the capture whose inputs hash to `key`. Each file's name holds its own hash."""
        if parts and fallbacks:
            self.write(f"{_place(key)}/{_FALLBACKS}", json.dumps(fallbacks).encode())
        for name, data in parts.items():
            self.write(f"{_place(key)}/{name}.{digest(data)}", data)

    def kept(self, key: str, named: str = "*") -> tuple[dict[str, bytes], list[str]]:
        """The saved parts, and the fallbacks under which they were made. A damaged part is removed."""
        parts, fallbacks = {}, []
        with suppress(DamagedRunError, ValueError, TypeError):
            fallbacks = [str(why) for why in json.loads(self.read(f"{_place(key)}/{_FALLBACKS}"))]
        for path in self.inside(_place(key)).glob(f"{named}.{'?' * 64}"):
            if path.suffix == f".{digest(data := self.read(f'{_place(key)}/{path.name}'))}":
                parts[path.stem] = data
            else:
                _remove([path])
        return parts, fallbacks

    def forget(self, key: str, named: str = "") -> None:
        """Remove all that is kept under `key`, or only the parts that are so `named`."""
        _remove(list(self.inside(_place(key)).glob(named)) if named else [self.path / _place(key)])

    def capture_bytes(self, name: str, record: CaptureRecord) -> bytes:
        """A capture's file, checked against its hash."""
        with suppress(DamagedRunError):
            if digest(data := self.read(_whole(record))) == record.sha256:
                return data
        return self.run.capture_bytes(name, record)

    def move_captures(self, manifest: Manifest) -> None:
        """Give the whole captures of `manifest` their names in the run's folder."""
        for name, record in manifest.captures.items():
            self._move(_whole(record), capture_file(name))

    def move_in(self, unfinished: Iterable[str]) -> None:
        """Put the run that is published here in the folder. Only the keys in `unfinished` are then kept."""
        keys = [*unfinished, *(record.key for record in self.manifest().captures.values())]
        wanted = {MANIFEST, *PUBLISHED, *map(_place, keys)}
        _remove(entry for entry in list(self.path.iterdir()) if entry.name not in wanted)
        try:
            with _moving(self.run):  # One step, after which anyone who finds the folder can end the move.
                self.inside(MANIFEST).replace(self.inside(_INCOMING))
            self.finish_moving()
        except KeyboardInterrupt:
            self.finish_moving()
            raise

    def is_moving(self) -> bool:
        """Whether a whole run has moved in only in part, as when the process was killed."""
        return (self.path / _INCOMING).exists()

    def finish_moving(self) -> None:
        """Move in what is left of a whole run, and remove all else. The caller holds the lock."""
        if not self.is_moving():
            return
        self.move_captures(manifest := self.parse(_INCOMING, Manifest))
        _remove(self.path / _place(record.key) for record in manifest.captures.values())
        captures = {self.run.path / capture_file(name) for name in manifest.captures}
        _remove(set(self.run.inside("captures").glob("*.safetensors*")) - captures)
        _remove([path for pattern in _LEFT_BEHIND for path in self.run.path.glob(pattern)])
        for file in PUBLISHED:
            self._move(file, file)
        self._move(_INCOMING, MANIFEST)
        with suppress(OSError):  # It still holds the parts of any capture that failed.
            self.path.rmdir()

    def _move(self, name: str, target: str) -> None:
        with _moving(self.run):
            if self.inside(name).exists():
                self.run.inside(target).parent.mkdir(exist_ok=True)
                self.inside(name).replace(self.run.inside(target))


@contextmanager
def _moving(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CasebackError(
            f"Cannot put the new run in {folder.path}: {error.strerror}. "
            "Mend that and run the same command: finished work is kept."
        ) from error


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with _moving(Folder(path.parent)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def _place(key: str) -> str:
    return digest(key.encode())[:32]  # A manifest's key could hold anything.


def _whole(record: CaptureRecord) -> str:
    return f"{_place(record.key)}/{WHOLE}.{''.join(filter(str.isalnum, record.sha256[:64]))}"
