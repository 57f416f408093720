"""A finished run's record or, if it has none that is whole, as much of one as its other files hold."""

from contextlib import suppress

from caseback.hashing import digest
from caseback.planning import catalogue
from caseback.report import anchors, specs
from caseback.report.chapter import Chapter, RunRecord
from caseback.report.page import embedded_figures
from caseback.report.writing import bare_chapter, default_figures
from caseback.store.folder import FINDINGS, PAGE, RECORD, DamagedRunError, Folder
from caseback.store.manifest import Manifest


def is_intact(folder: Folder, manifest: Manifest, file: str) -> bool:
    """Whether findings.json, record.json or the page is there, and as it was written."""
    published = manifest.published
    hashes = (
        {FINDINGS: published.findings, RECORD: published.record, PAGE: published.page} if published else {}
    )
    with suppress(DamagedRunError):
        return digest(folder.read(file)) == hashes.get(file)
    return False


def stored_record(folder: Folder, manifest: Manifest) -> RunRecord:
    """It has no chapters if the run is unfinished, or if its findings are damaged too."""
    if is_intact(folder, manifest, RECORD):
        record = folder.parse(RECORD, RunRecord)
    elif is_intact(folder, manifest, FINDINGS):
        record = RunRecord(chapters=_from_findings_and_page(folder, manifest))
    else:
        return RunRecord(chapters={})
    planned = {name: list(study.claims) for name, study in manifest.plan.studies.items()}
    judged = {name: planned.get(name) if c.error else list(c.findings) for name, c in record.chapters.items()}
    if judged != planned or any(c.error and c.findings for c in record.chapters.values()):
        raise DamagedRunError(f"The findings in {folder.path} are not those of the claims in its plan.")
    return record


def _from_findings_and_page(folder: Folder, manifest: Manifest) -> dict[str, Chapter]:
    saved, chapters = folder.findings(), {}
    drawn = list(embedded_figures(folder.read(PAGE))) if is_intact(folder, manifest, PAGE) else []
    for name, plan in manifest.plan.studies.items():
        findings = {f.id: f for f in saved.findings if f.study == name and f.id in plan.claims}
        error = None if findings else saved.failed.get(name)
        chapter = bare_chapter(name, catalogue.installed().get(name), plan, findings, error)
        shown = [figure[1:] for figure in drawn if figure[0] in (name, anchors.study_anchor(name))] or [
            (id, specs.packed(specs.spec_of(specs.finished(chart))), "")
            for id, chart in default_figures(plan, findings).items()
        ]
        changes = {
            # Today's method need not be the one that gave these findings.
            "wording": chapter.wording.model_copy(update={"method": "", "limits": ""}),
            "is_analysed": any(finding.captures for finding in findings.values()),
            "figures": {id: spec for id, spec, _ in shown},
            "captions": {id: caption for id, _, caption in shown},
        }
        chapters[name] = chapter.model_copy(update=changes)
    return chapters
