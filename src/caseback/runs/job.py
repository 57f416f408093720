"""The captures that a run still lacks, and the keeping of each as it comes."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from caseback.claims.plan import Plan
from caseback.errors import FallbackWarning, without_folders
from caseback.report.draft import Draft
from caseback.runs.capturing import Attempt, NotCaptured, Order
from caseback.runs.progress import Meter, log
from caseback.runs.room import TwinPlace
from caseback.runs.shards import Unfinished
from caseback.store import saved_parts
from caseback.store.folder import PAGE, Folder
from caseback.store.manifest import Manifest
from caseback.studies.study import Study


@dataclass
class Job:
    """A run in progress. Its manifest is saved after every capture."""

    folder: Folder
    manifest: Manifest
    studies: dict[str, Study]
    plan: Plan  # The manifest's may also hold studies from earlier runs.
    keys: dict[str, str]
    text: Path
    meter: Meter
    draft: Draft
    twin_place: TwinPlace
    _warned: set[str] = field(default_factory=set, init=False)
    _has_page: bool = field(default=False, init=False)

    def lacking(self, twins: bool) -> dict[str, str]:
        """The model's captures, or else the twin's, each with its study, in the order of the plan."""
        names = {
            f"{study}.twin" if twins else study: study
            for study, plan in self.plan.studies.items()
            if "twin" in plan.roles or not twins
        }
        for name in (name for name in names if name in self.manifest.captures):
            self.meter.say(name, "reused")
            self.warn_of(self.manifest.captures[name].fallbacks)
        lacking = {name: study for name, study in names.items() if name not in self.manifest.captures}
        if twins and lacking and self.twin_place.why:
            self.warn_of([self.twin_place.why])
        return lacking

    def order(self, name: str, study: str) -> Order | NotCaptured:
        """The work for a capture whose needs have been tried, or why it cannot be done."""
        manifest, plan = self.manifest, self.plan.studies[study]
        for earlier in (*plan.needs, study):
            if why := manifest.unsupported.get(earlier):
                return NotCaptured("unsupported", why)
            if why := manifest.failed.get(earlier):
                return NotCaptured(
                    "failed", why if earlier == study else f"It needs {earlier}, which failed."
                )
        if name != study and self.twin_place.device is None:
            return NotCaptured("failed", str(self.twin_place.why))
        needs = {need: self.folder.capture_bytes(need, manifest.captures[need]) for need in plan.needs}
        return Order(self.studies[study], name != study, plan, needs, manifest.tuning, manifest.model)

    def parts_of(self, name: str) -> dict[str, bytes]:
        """The parts of the capture `name` that are saved."""
        return saved_parts.load(self.folder, self.keys[name])

    def keep_parts(self, name: str, parts: dict[str, bytes]) -> None:
        """Save some parts of the capture `name`."""
        saved_parts.save(self.folder, self.keys[name], parts)

    def keep(self, name: str, study: str, attempt: Attempt) -> None:
        """Save the capture `name`, or the reason why there is none. A twin's failure is not its study's."""
        result, fallbacks = attempt.result, list(map(without_folders, attempt.fallbacks))
        assert not isinstance(result, Unfinished)
        if name != study and self.twin_place.why and self.twin_place.device:
            fallbacks.append(self.twin_place.why)
        if isinstance(result, NotCaptured) and name != study and study in self.manifest.captures:
            self._note("failed", name, without_folders(result.why))
            if self.twin_place.device:
                self.warn_of(
                    [f"The untrained twin failed, so claims that need it are untestable: {result.why}"]
                )
        elif isinstance(result, NotCaptured):
            if fallbacks:
                self._note("fallbacks", study, [*self.manifest.fallbacks.get(study, ()), *fallbacks])
            self._note(result.kind, study, without_folders(result.why))
        else:
            self._note("captures", name, self.folder.write_capture(name, self.keys[name], result, fallbacks))
            saved_parts.remove(self.folder, self.keys[name])
        self.meter.say(name, result.kind if isinstance(result, NotCaptured) else "captured")

    def warn_of(self, fallbacks: Iterable[str]) -> None:
        """Warn, once each, of fallbacks from elsewhere: a worker, a twin, or an earlier run."""
        for why in fallbacks:
            if why not in self._warned:
                self._warned.add(why)
                warnings.warn(why, FallbackWarning, stacklevel=2)

    def refresh_page(self) -> None:
        """Add the studies that have finished to the page, unless the whole page is about to be written."""
        if self.meter.costs and (html := self.draft.page(self.manifest)):
            self.folder.write(PAGE, html.encode())
            if not self._has_page:
                log.info(f"The page so far is {self.folder.path / PAGE}. It grows as studies finish.")
            self._has_page = True

    def _note(self, table: str, name: str, value: object) -> None:
        """Add an entry to the manifest and save it at once, so that a run killed later loses nothing."""
        entries = getattr(self.manifest, table) | {name: value}
        self.manifest = self.manifest.model_copy(update={table: entries})
        self.folder.save(self.manifest)
