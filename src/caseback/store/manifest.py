"""The schemas of manifest.json and findings.json."""

from typing import Annotated, Self

from pydantic import StringConstraints, model_validator

from caseback.claims.findings import Finding
from caseback.claims.plan import Plan
from caseback.engine.settings import Tuning
from caseback.errors import CasebackError
from caseback.model.record import ModelRecord
from caseback.records import FORMAT, Record

# A capture's name becomes a file's, so it cannot hold a path.
CaptureName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class DamagedRunError(CasebackError):
    """A file of a run is missing or is not what was written."""


class CaptureRecord(Record):
    """A capture's entry in the manifest."""

    key: str  # a hash of its inputs, which decides whether it can be reused
    sha256: str  # a hash of its bytes
    fallbacks: list[str] = []  # those under which it was made, beyond the model's own


class Published(Record):
    """Digests of the files made from the captures, and of the code that made them."""

    findings: str
    page: str
    record: str | None = None
    builder: str


class Manifest(Record):
    """manifest.json: what was run, on which model, and the hash of every file."""

    format: int = FORMAT
    caseback: str
    model: ModelRecord
    base: ModelRecord | None = None  # the model that it was tuned from, if a study asks for that
    twin_seed: int | None = None
    tuning: Tuning = Tuning()
    plan: Plan
    plan_hash: str
    built_in: dict[str, str] = {}  # by study, a hash of the built-in plan that it was compared with
    captures: dict[CaptureName, CaptureRecord] = {}
    unsupported: dict[str, str] = {}  # studies for which the model lacks a part, with the reason
    failed: dict[str, str] = {}  # studies whose capture raised, with the error
    fallbacks: dict[str, list[str]] = {}  # by study, those that are neither the model's nor a capture's
    published: Published | None = None

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if not self.plan.studies:
            raise ValueError("the plan has no study")
        for name, study in self.plan.studies.items():
            if absent := [need for need in study.needs if need not in self.plan.studies]:
                raise ValueError(f"{name} needs {absent[0]!r}, which is not in the plan")
            if empty := [id for id, claim in study.claims.items() if not claim.criteria]:
                raise ValueError(f"{empty[0]} has no criteria")
        if not all({"name", "passed"} <= check.keys() for check in self.model.checks):
            raise ValueError("a check of the model has no name or no result")
        return self

    @property
    def every_fallback(self) -> list[str]:
        """Each way in which the model, a file or a capture was not handled as was first chosen."""
        captures = [self.captures[name].fallbacks for name in sorted(self.captures)]
        lists = [self.model.fallbacks, *self.fallbacks.values(), *captures]
        return list(dict.fromkeys(why for fallbacks in lists for why in fallbacks))

    def check_plan_hash(self) -> None:
        """Refuse a plan that has been edited since the run saved it."""
        if self.plan.digest != self.plan_hash:
            raise DamagedRunError(
                "The plan in manifest.json has changed: it does not match its hash. "
                "Restore the file; to change a threshold, run again with --plan."
            )


class Findings(Record):
    """findings.json."""

    format: int = FORMAT
    findings: list[Finding]
    failed: dict[str, str] = {}  # studies that have no findings, with the error
