"""The schemas of manifest.json and findings.json."""

from typing import Annotated

from pydantic import StringConstraints

from caseback.claims.findings import Finding
from caseback.claims.plan import Plan
from caseback.engine.settings import Tuning
from caseback.model.record import ModelRecord
from caseback.records import Record

FORMAT = 1
# A capture's name becomes a file's, so it cannot hold a path.
CaptureName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class CaptureRecord(Record):
    """A capture's entry in the manifest."""

    key: str  # a hash of its inputs, which decides whether it can be reused
    sha256: str  # a hash of its bytes


class Published(Record):
    """Digests of the files made from the captures, and of the code that made them."""

    findings: str
    page: str
    builder: str


class Manifest(Record):
    """manifest.json: what was run, on which model, and the hash of every file."""

    format: int = FORMAT
    caseback: str
    model: ModelRecord
    twin_seed: int | None = None
    tuning: Tuning = Tuning()
    plan: Plan
    plan_hash: str
    captures: dict[CaptureName, CaptureRecord] = {}
    unsupported: dict[str, str] = {}  # studies for which the model lacks a part, with the reason
    failed: dict[str, str] = {}  # studies whose capture raised, with the error
    published: Published | None = None


class Findings(Record):
    """findings.json."""

    format: int = FORMAT
    findings: list[Finding]
    failed: dict[str, str] = {}  # studies that have no findings, with the error
