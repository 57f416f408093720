"""The captures that a run still lacks, and the keeping of each as it comes."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import get_args

from caseback.claims.plan import ROLE_TITLES, Role
from caseback.errors import FallbackWarning, without_folders
from caseback.hashing import digest
from caseback.report.draft import Draft
from caseback.runs import resume
from caseback.runs.capturing import Capture
from caseback.runs.footprint import costs
from caseback.runs.models import Models, Survey
from caseback.runs.progress import Meter, log
from caseback.runs.recording import first_manifest
from caseback.runs.request import Request
from caseback.runs.shards import Shard
from caseback.store.folder import PAGE, Folder
from caseback.store.manifest import CaptureRecord
from caseback.store.work import WHOLE, Work


class Job:
    """A run in progress. Its manifest is saved after every capture, and may hold earlier runs' studies."""

    def __init__(self, request: Request, survey: Survey, folder: Folder) -> None:
        self.request, self.work = request, Work(folder)
        self.work.finish_moving()
        fresh = first_manifest(request, survey, self.work)
        records = {role: getattr(fresh, role) for role in survey.records}
        self.survey = replace(survey, records=records, tuning=fresh.tuning)
        self.keys = resume.capture_keys(fresh, request.studies)
        self.manifest, self._home = resume.begin(self.work, fresh, self.keys, request.studies)
        to_come = costs(
            request.studies, request.plan, survey.shape, fresh.model.engine, self.manifest.captures
        )
        self.meter, self.draft = Meter(to_come, request.progress), Draft(self.work, request.studies, folder)
        self._warned, self._has_page = set[str](), False
        self._save()

    def rounds(self) -> list[list[Capture]]:
        """What is lacking. If the models cannot be held together, each has a round, and is loaded once."""
        roles, lacking = get_args(Role), []
        for study, plan in self.request.plan.studies.items():
            for name, role in sorted(plan.captures(study).items(), key=lambda item: roles.index(item[1])):
                if name in self.manifest.captures:
                    self.meter.finish(name, "reused")
                    self._warn_of(self.manifest.captures[name].fallbacks)
                else:
                    lacking.append(Capture(name, role, self.request.studies[study], plan, self.survey))
        if self.survey.twin.why and any("twin" in (one.role, *one.plan.beside) for one in lacking):
            self._warn_of([self.survey.twin.why])
        return [lacking] if self.survey.together else [[c for c in lacking if c.role == r] for r in roles]

    def capture_here(self, captures: Iterable[Capture], models: Models) -> None:
        """Make these captures in this process."""
        for capture in captures:
            if self.begin(capture):
                count, keep = partial(self.meter.count, capture.name), partial(self.keep, capture)
                keep(capture.work(models, self.request.text, count, save=keep))
            self.refresh_page()

    def begin(self, capture: Capture) -> bool:
        """Give a capture all that it goes on from, unless its study or one that it needs has none."""
        manifest, study = self.manifest, capture.study.name
        for earlier in (*capture.plan.needs, study):
            unsupported, failed = manifest.unsupported.get(earlier), manifest.failed.get(earlier)
            if unsupported or failed:
                failed = failed if earlier == study else failed and f"It needs {earlier}, which failed."
                self.keep(capture, Shard(unsupported=unsupported, failed=failed))
                return False
        for need in (need for need in capture.plan.needs if need in manifest.captures):
            capture.needs[need] = self.work.capture_bytes(need, manifest.captures[need])
        capture.parts, capture.fallbacks = self.work.kept(self.keys[capture.name])
        self.meter.count(capture.name, 0)
        return True

    def keep(self, capture: Capture, shard: Shard) -> None:
        """Save a shard. The last gives the manifest its capture, or the reason why there is none."""
        name, study, key = capture.name, capture.study.name, self.keys[capture.name]
        fallbacks = list(dict.fromkeys([*capture.fallbacks, *map(without_folders, shard.fallbacks)]))
        capture.fallbacks, why = fallbacks, without_folders(shard.unsupported or shard.failed or "")
        self.work.keep(key, {WHOLE: shard.whole} if shard.whole else shard.parts, fallbacks)
        if not shard.is_last:
            return
        outcome = "captured" if shard.whole else "unsupported" if shard.unsupported else "failed"
        if shard.whole:
            self._note(
                "captures", name, CaptureRecord(key=key, sha256=digest(shard.whole), fallbacks=fallbacks)
            )
            self.work.forget(key, named="[0-9]*")
        elif capture.role != "model" and study in self.manifest.captures:  # Its study's other claims stand.
            self._note("failed", name, why)
            if why not in self._warned:
                self._warn_of(
                    [f"The {ROLE_TITLES[capture.role]} failed, so claims that need it are untestable: {why}"]
                )
        else:
            if fallbacks:
                self._note("fallbacks", study, [*self.manifest.fallbacks.get(study, ()), *fallbacks])
            self._note(outcome, study, why)
        capture.needs, capture.parts = {}, {}
        self.meter.finish(name, outcome)
        self._warn_of(fallbacks)

    def refresh_page(self) -> None:
        """Add the studies that have finished to the page, unless the whole page is about to be written."""
        if self.meter.to_come and (html := self.draft.page(self.manifest)):
            self._home.write(PAGE, html.encode())
            if not self._has_page:
                log.info(f"The page so far is {self._home.path / PAGE}. It grows as studies finish.")
            self._has_page = True

    def _warn_of(self, fallbacks: Iterable[str]) -> None:
        for why in (why for why in fallbacks if why not in self._warned):
            self._warned.add(why)
            warnings.warn(why, FallbackWarning, stacklevel=2)

    def _note(self, table: str, name: str, value: object) -> None:
        entries = getattr(self.manifest, table) | {name: value}
        self.manifest = self.manifest.model_copy(update={table: entries})
        self._save()

    def _save(self) -> None:
        if self._home is not self.work:
            self.work.move_captures(self.manifest)
        self._home.save(self.manifest)
