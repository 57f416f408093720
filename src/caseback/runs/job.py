"""The captures that a run still lacks, and the keeping of each as it comes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from caseback.claims.plan import Plan
from caseback.runs.progress import Meter
from caseback.runs.shards import NotCaptured, Shard
from caseback.store.folder import Folder
from caseback.store.manifest import Manifest


@dataclass
class Job:
    """A run in progress. Its manifest is saved after every capture."""

    folder: Folder
    manifest: Manifest
    plan: Plan  # The manifest's may also hold studies from earlier runs.
    keys: dict[str, str]
    text: Path
    meter: Meter

    def lacking(self, twins: bool) -> dict[str, str]:
        """The model's captures, or else the twin's, each with its study, in the order of the plan."""
        names = {
            f"{study}.twin" if twins else study: study
            for study, plan in self.plan.studies.items()
            if plan.twin or not twins
        }
        for name in (name for name in names if name in self.manifest.captures):
            self.meter.say(name, "reused")
        return {name: study for name, study in names.items() if name not in self.manifest.captures}

    def shard(self, name: str, study: str) -> Shard | NotCaptured:
        """The work for a capture whose needs have been tried, or why it cannot be done."""
        manifest, plan = self.manifest, self.plan.studies[study]
        for earlier in (*plan.needs, study):
            if why := manifest.unsupported.get(earlier):
                return NotCaptured("unsupported", why)
            if why := manifest.failed.get(earlier):
                return NotCaptured(
                    "failed", why if earlier == study else f"It needs {earlier}, which failed."
                )
        needs = {need: self.folder.capture_bytes(need, manifest.captures[need]) for need in plan.needs}
        return Shard(study, name != study, plan, needs, manifest.tuning)

    def keep(self, name: str, study: str, result: bytes | NotCaptured) -> None:
        """Save the capture `name`, or the reason why `study` has none."""
        if isinstance(result, NotCaptured):
            self._note(result.kind, study, result.why)
        else:
            self._note("captures", name, self.folder.write_capture(name, self.keys[name], result))
        self.meter.say(name, result.kind if isinstance(result, NotCaptured) else "captured")

    def _note(self, field: str, name: str, value: Any) -> None:
        """Add an entry to the manifest and save it at once, so that a run killed later loses nothing."""
        entries = getattr(self.manifest, field) | {name: value}
        self.manifest = self.manifest.model_copy(update={field: entries})
        self.folder.save(self.manifest)
