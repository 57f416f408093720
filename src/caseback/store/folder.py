"""A run folder on disk. Every file is written whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import xarray as xr
from filelock import FileLock, Timeout
from pydantic import ValidationError

from caseback.errors import CasebackError
from caseback.hashing import digest
from caseback.records import Record, as_json
from caseback.store import captures
from caseback.store.manifest import FORMAT, CaptureRecord, Findings, Manifest

MANIFEST, FINDINGS, PAGE, LOCK = "manifest.json", "findings.json", "report.html", ".lock"
HARMLESS = {LOCK, f".{MANIFEST}.partial", ".DS_Store", "Thumbs.db"}
Saved = TypeVar("Saved", bound=Record)


class DamagedRunError(CasebackError):
    """A file of a run is missing or is not what was written."""


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file whole or not at all, whatever stops the process."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        remedy = "Mend that and run the same command: finished work is kept."
        raise CasebackError(f"Cannot write {path}: {error.strerror}. {remedy}") from error


@dataclass(frozen=True)
class Folder:
    """The files of one run."""

    path: Path

    def earlier_run(self) -> Manifest | None:
        """The run that is already here, if any. Refuses a folder that holds anything else."""
        if self.path.exists() and not self.path.is_dir():
            raise CasebackError(f"{self.path} is a file. Give --out a new or empty folder.")
        present = sorted({entry.name for entry in self.path.glob("*")} - HARMLESS)
        if not present:
            return None
        if MANIFEST not in present:
            raise CasebackError(
                f"{self.path} holds files that are not a Caseback run, such as {present[0]!r}. "
                "Give --out a new or empty folder."
            )
        try:
            return self.manifest()
        except DamagedRunError as error:
            raise CasebackError(f"{error} Give --out a new or empty folder.") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs from writing here. The folder is made if it is not there."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = FileLock(self._inside(LOCK)).acquire(timeout=0)
        except Timeout as error:
            raise CasebackError(
                f"Another run is writing to {self.path}. Wait, or use another folder."
            ) from error
        except OSError as error:
            raise CasebackError(
                f"Cannot write to {self.path}: {error.strerror}. Use another folder."
            ) from error
        with held:
            yield

    def read(self, name: str) -> bytes:
        """The bytes of the run's file `name`."""
        try:
            return self._inside(name).read_bytes()
        except OSError as error:
            raise DamagedRunError(f"Cannot read {self.path / name}: {error.strerror}.") from error

    def write(self, name: str, data: bytes) -> str:
        """Write the run's file `name`, and return its digest."""
        write_atomically(self._inside(name), data)
        return digest(data)

    def manifest(self) -> Manifest:
        """The saved manifest."""
        if not (self.path / MANIFEST).exists():
            raise CasebackError(f"{self.path} has no {MANIFEST}. Give a folder that `caseback run` made.")
        return self._parse(MANIFEST, Manifest)

    def findings(self) -> Findings:
        """The saved findings."""
        return self._parse(FINDINGS, Findings)

    def save(self, manifest: Manifest) -> None:
        """Write the manifest."""
        self.write(MANIFEST, as_json(manifest))

    def write_capture(self, name: str, key: str, data: bytes) -> CaptureRecord:
        """Write a capture whose inputs hash to `key`, and return its entry for the manifest."""
        return CaptureRecord(key=key, sha256=self.write(_capture_file(name), data))

    def capture_bytes(self, name: str, record: CaptureRecord) -> bytes:
        """A capture's file, checked against its hash."""
        data = self.read(_capture_file(name))
        if digest(data) != record.sha256:
            raise DamagedRunError(f"{self.path / _capture_file(name)} has changed since it was captured.")
        return data

    def read_capture(self, name: str, record: CaptureRecord) -> xr.Dataset:
        """A capture, checked against its hash."""
        return captures.decode(self.capture_bytes(name, record))

    def _inside(self, name: str) -> Path:
        """Runs come from other people, and a link must not lead out of one."""
        path = self.path / name
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise DamagedRunError(f"{path} is a link to a place outside the run.")
        return path

    def _parse(self, name: str, schema: type[Saved]) -> Saved:
        try:
            content = json.loads(self.read(name))
            version = content.get("format") if isinstance(content, dict) else None
            if isinstance(version, int) and version > FORMAT:
                raise CasebackError(
                    f"{self.path / name} has format {version}, and this Caseback reads up to {FORMAT}. "
                    "Upgrade Caseback."
                )
            return schema.model_validate(content)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
            raise DamagedRunError(f"{self.path / name} is not as Caseback writes it ({cause}).") from error
        except ValueError as error:
            raise DamagedRunError(f"{self.path / name} is not JSON ({error}).") from error


def _capture_file(name: str) -> str:
    return f"captures/{name}.safetensors"
