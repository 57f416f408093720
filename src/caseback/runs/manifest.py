"""The schemas of manifest.json and findings.json."""

from typing import Annotated, Any, Literal

from pydantic import NonNegativeInt, StringConstraints

from caseback.claims.findings import Finding
from caseback.claims.plan import Plan, Record
from caseback.hashing import digest_json

FORMAT = 1
# A capture's name becomes a file's, so it cannot hold a path.
CaptureName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
Kernel = Literal["stock", "onednn", "widened"]


class ModelRecord(Record):
    name: str
    commit: str | None
    untrained_seed: int | None
    architecture: str
    blocks: int
    heads: int
    parameters: int
    weights: str  # this and the next two are SHA-256 digests
    config: str
    tokenizer: str
    bos: list[int]
    chat: bool
    dtype: str
    device: str
    engine: str
    checks: list[dict[str, Any]]
    packages: dict[str, str]

    @property
    def title(self) -> str:
        return (
            self.name
            if self.untrained_seed is None
            else f"{self.name} (untrained, seed {self.untrained_seed})"
        )

    @property
    def fingerprint(self) -> str:
        """Changes with anything about the model that could change a capture."""
        inputs = {"weights", "config", "tokenizer", "bos", "chat", "dtype", "device", "engine", "packages"}
        return digest_json(self.model_dump(include=inputs))


class Tuning(Record):
    """How the fast engine does its arithmetic. It changes the speed, and only the last digits of a result."""

    kernel: Kernel = "stock"
    batch_tokens: NonNegativeInt = 1024


class CaptureRecord(Record):
    key: str  # a hash of its inputs, which decides whether it can be reused
    sha256: str  # a hash of its bytes


class Published(Record):
    """Digests of the files made from the captures, and of the code that made them."""

    findings: str
    page: str
    builder: str


class Manifest(Record):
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
    format: int = FORMAT
    findings: list[Finding]
    failed: dict[str, str] = {}  # studies that have no findings, with the error
