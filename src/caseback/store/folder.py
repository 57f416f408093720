"""A run folder on disk. Every file is written whole or not at all."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import xarray as xr
from filelock import FileLock, Timeout
from pydantic import ValidationError

from caseback import migration
from caseback.errors import CasebackError, first_line
from caseback.hashing import digest
from caseback.inputs.writing import write_atomically
from caseback.records import FORMAT, Record, as_json
from caseback.store import captures
from caseback.store.manifest import CaptureRecord, Findings, Manifest
from caseback.store.manifest import DamagedRunError as DamagedRunError

MANIFEST, FINDINGS, PAGE, LOCK = "manifest.json", "findings.json", "report.html", ".lock"
RECORD = "record.json"
PUBLISHED = (FINDINGS, RECORD, PAGE)  # what is made from the captures
HARMLESS = {LOCK, f".{MANIFEST}.partial", ".DS_Store", "Thumbs.db"}
Saved = TypeVar("Saved", bound=Record)


class Folder:
    """The files of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path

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
            held = FileLock(self.inside(LOCK)).acquire(timeout=0)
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
            if (path := self.inside(name)).exists() and not path.is_file():  # A pipe would never answer.
                raise DamagedRunError(f"{path} is not a regular file.")
            return path.read_bytes()
        except OSError as error:
            raise DamagedRunError(f"Cannot read {self.path / name}: {error.strerror}.") from error

    def write(self, name: str, data: bytes) -> str:
        """Write the run's file `name`, and return its digest."""
        write_atomically(self.inside(name), data)
        return digest(data)

    def manifest(self) -> Manifest:
        """The saved manifest."""
        if not (self.path / MANIFEST).exists():
            raise CasebackError(f"{self.path} has no {MANIFEST}. Give a folder that `caseback run` made.")
        return self.parse(MANIFEST, Manifest, migration.manifest)

    def findings(self) -> Findings:
        """The saved findings."""
        plan = self.manifest().plan.model_dump()
        return self.parse(FINDINGS, Findings, lambda content: migration.findings(content, plan))

    def studies_with_findings(self) -> set[str]:
        """The studies that have saved findings. There are none if the file cannot be read."""
        with suppress(DamagedRunError):
            return {finding.study for finding in self.findings().findings}
        return set()

    def save(self, manifest: Manifest) -> None:
        """Write the manifest."""
        self.write(MANIFEST, as_json(manifest))

    def capture_bytes(self, name: str, record: CaptureRecord) -> bytes:
        """A capture's file, checked against its hash."""
        data = self.read(capture_file(name))
        if digest(data) != record.sha256:
            raise DamagedRunError(f"{self.path / capture_file(name)} has changed since it was captured.")
        return data

    def read_capture(self, name: str, record: CaptureRecord) -> xr.Dataset:
        """A capture, checked against its hash."""
        data = self.capture_bytes(name, record)
        try:
            return captures.decode(data)
        except Exception as error:  # safetensors, json and xarray share no narrower base.
            raise DamagedRunError(
                f"{self.path / capture_file(name)} is not a capture ({first_line(error)}). "
                "Run its study again."
            ) from error

    def inside(self, name: str) -> Path:
        """The path of the run's file `name`. Runs come from other people, so no link may lead out."""
        path = self.path / name
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.path)):
            raise DamagedRunError(f"{path} is a link to a place outside the run.")
        return path

    def parse(
        self, name: str, schema: type[Saved], upgraded: Callable[[Any], Any] = lambda same: same
    ) -> Saved:
        """The run's JSON file `name`, as `schema`."""
        try:
            content = json.loads(self.read(name))
            version = content.get("format") if isinstance(content, dict) else None
            if isinstance(version, int) and version > FORMAT:
                raise CasebackError(
                    f"{self.path / name} has format {version}, and this Caseback reads up to {FORMAT}. "
                    "Upgrade Caseback."
                )
            saved = schema.model_validate(upgraded(content))
            as_json(saved)  # What cannot be written again, such as half a character, cannot be hashed.
            return saved
        except ValidationError as error:
            problem = error.errors()[0]
            place, fault = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
            cause = f"{place}: {fault}" if place else fault
            raise DamagedRunError(f"{self.path / name} is not as Caseback writes it ({cause}).") from error
        except migration.NotAsSaved as error:
            raise DamagedRunError(f"{self.path / name} is not as Caseback wrote it: {error}") from error
        except (ValueError, RecursionError) as error:
            raise DamagedRunError(
                f"{self.path / name} is not JSON that can be read ({first_line(error)})."
            ) from error


def capture_file(name: str) -> str:
    """The capture's file, relative to the run's folder."""
    return f"captures/{name}.safetensors"
