"""A run's record and page, as far as its captures go: recomputed where that can be, and else as stored."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType

from caseback.claims.findings import Finding
from caseback.errors import CasebackWarning
from caseback.hashing import digest
from caseback.planning import catalogue
from caseback.planning.code import analysis_digest, code_of
from caseback.planning.rechecking import recheck
from caseback.records import FORMAT, as_json, same_numbers
from caseback.report.analysis import Outcome, analyse_study
from caseback.report.chapter import Chapter, RunRecord
from caseback.report.page import builder_digest, page_of
from caseback.report.report import Report
from caseback.report.rows import Rows, rows_of
from caseback.report.stored import stored_record
from caseback.report.writing import bare_chapter, chapter_of
from caseback.store.folder import FINDINGS, MANIFEST, PAGE, RECORD, Folder
from caseback.store.manifest import Manifest, Published
from caseback.studies.remarks import remarks
from caseback.studies.study import Study

NO_CODE, OTHER_CODE = "the code is not installed", "the code has changed, and does not repeat the findings"


class Draft:
    """Keep one for a whole run: it analyses and draws each study once, however often it is asked.

    `studies` are those that are being run. Any other keeps its findings in the run that is in `earlier`,
    unless the very code that made them now gives others.
    """

    def __init__(
        self,
        folder: Folder,
        studies: Mapping[str, Study] = MappingProxyType({}),
        earlier: Folder | None = None,
    ) -> None:
        self._folder, self._studies, self._earlier = folder, studies, earlier
        self._outcomes: dict[str, Outcome | None] = {}
        self._chapters: dict[str, Chapter] = {}
        self._rows: dict[str, list[Rows]] = {}
        self.not_recomputed: dict[str, str] = {}  # by study, the reason
        self.not_redrawn: list[str] = []  # recomputed, by changed code that fails to present them

    @cached_property
    def stored(self) -> RunRecord:
        """The record of the earlier run."""
        if self._earlier is None or not (self._earlier.path / MANIFEST).exists():
            return RunRecord(chapters={})
        return stored_record(self._earlier, self._earlier.manifest())

    def _kept(self, name: str) -> Chapter | None:
        """A study that is being run keeps nothing of the earlier run."""
        return None if name in self._studies else self.stored.chapters.get(name)

    def outcome(self, manifest: Manifest, name: str) -> Outcome | None:
        """The study, analysed afresh from its captures. None if its stored findings stand instead."""
        if name not in self._outcomes:
            study = self._studies.get(name) or catalogue.analyser(name, manifest.plan.studies[name])
            outcome = analyse_study(self._folder, manifest, study) if study else None
            if outcome is None or not (name in self._studies or _may_stand(outcome, self._kept(name))):
                self.not_recomputed[name], outcome = OTHER_CODE if study else NO_CODE, None
            self._outcomes[name] = outcome
        return self._outcomes[name]

    def record(self, manifest: Manifest, names: list[str] | None = None) -> RunRecord:
        """With a chapter for each of the studies that are named, or else for all."""
        names = list(manifest.plan.studies) if names is None else names
        for name in (name for name in names if name not in self._chapters):
            stored = self._kept(name)
            if outcome := self.outcome(manifest, name):
                chapter = self._chapters[name] = chapter_of(outcome, manifest)
                if stored and chapter.fault and not stored.fault and chapter.code != stored.code:
                    self._chapters[name] = stored
                    self.not_redrawn.append(name)
            elif stored:
                self._chapters[name] = stored
            else:
                error = "The run stored no findings for it, and the code that it ran is gone. Run it again."
                self._chapters[name] = bare_chapter(name, None, manifest.plan.studies[name], {}, error)
        outcomes = filter(None, (self._outcomes[name] for name in names))
        tables = {o.study.name: o.analysis.tables for o in outcomes if o.analysis and o.study.ships}
        together = remarks(tables, manifest.model.blocks)
        if self.not_recomputed and not self._studies:
            together = self.stored.remarks
        return RunRecord(chapters={name: self._chapters[name] for name in names}, remarks=together)

    def report(self, manifest: Manifest, record: RunRecord, key: str = "") -> Report:
        """The `record` with the prompts of its studies' captures."""
        return Report(manifest, record, self.rows(manifest, record), key)

    def rows(self, manifest: Manifest, record: RunRecord) -> list[Rows]:
        """Each capture's prompts, with their own results."""
        for name, chapter in record.chapters.items():
            if name not in self._rows:
                self._rows[name] = rows_of(self._folder, manifest, name, chapter.wording)
        return [rows for name in record.chapters for rows in self._rows[name]]

    def page(self, manifest: Manifest) -> str | None:
        """The page's HTML, marked as unfinished. None if no study has finished since it was last asked."""
        finished = [name for name in manifest.plan.studies if _is_finished(manifest, name)]
        if self._chapters.keys() >= set(finished):
            return None
        return page_of(self.report(manifest, self.record(manifest, finished)), unfinished=True)

    def publish(self, manifest: Manifest) -> Manifest:
        """Write the record, the findings, the page and the manifest of their hashes. Hold the lock for it."""
        checked = with_marks_checked(self._folder, manifest)
        record = self.record(checked)
        report = self.report(checked, record)
        files = {FINDINGS: as_json(report.results), PAGE: page_of(report).encode()}
        published = Published(
            record=self._folder.write(RECORD, as_json(record, indent=None)),
            findings=digest(files[FINDINGS]),
            page=digest(files[PAGE]),
            builder=builder_digest(),
        )
        manifest = manifest.model_copy(update={"format": FORMAT, "published": published})
        # The old findings and page go only once the record, from which both can be made, is vouched for.
        self._folder.save(manifest)
        for name, data in files.items():
            self._folder.write(name, data)
        return manifest


def with_marks_checked(folder: Folder, manifest: Manifest) -> Manifest:
    """Whether a claim is registered is worked out again, and not read."""
    manifest.check_plan_hash()
    again = recheck(manifest.plan, manifest.built_in)
    if again.mismarked:
        warnings.warn(
            f"{folder.path / MANIFEST} is wrong about whether {', '.join(again.mismarked)} is as registered. "
            "That was worked out again, and `caseback verify` says what differs.",
            CasebackWarning,
            stacklevel=2,
        )
    return manifest.model_copy(update={"plan": again.plan})


def _may_stand(outcome: Outcome, stored: Chapter | None) -> bool:
    """Code that has changed since the run must not change its findings."""
    if stored is None:
        ran, study = outcome.plan.code, outcome.study
        return ran is None or study.folder is None or code_of(study).digest == ran.digest
    if stored.code == analysis_digest(outcome.study):
        return not (outcome.error and stored.findings)
    return not outcome.error and same_numbers(_measured(stored.findings), _measured(outcome.findings))


def _measured(findings: Mapping[str, Finding]) -> dict[str, object]:
    apart = {"q", "registered", "reason", "caveat", "needed"}  # the run's, the plan's, and what is only said
    return {id: finding.model_dump(exclude=apart) for id, finding in findings.items()}


def _is_finished(manifest: Manifest, name: str) -> bool:
    if name in manifest.unsupported or name in manifest.failed:
        return True
    return all(c in manifest.captures or c in manifest.failed for c in manifest.plan.captures_read_by(name))
