"""How runs and findings show themselves in a notebook: plain tables, which take the notebook's own style."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from caseback.claims.findings import Finding
from caseback.report import formats, wording
from caseback.report.essay import environment
from caseback.runs.manifest import Findings, Manifest
from caseback.studies import catalogue


def findings_table(findings: Sequence[Finding]) -> str:
    return _render(findings, {finding.id: finding.reason for finding in findings})


def run_summary(manifest: Manifest, saved: Findings, page: Path) -> str:
    """From the saved findings, so that showing a run analyses nothing."""
    plans = manifest.plan.studies
    sentences = {
        f.id: wording.sentence(catalogue.find(f.study), plans[f.study].claims[f.id], f)
        for f in saved.findings
        if f.study not in saved.failed
    }
    return _render(saved.findings, sentences, title=manifest.model.title, failed=saved.failed, page=page)


def _render(findings: Sequence[Finding], notes: Mapping[str, str | None], **run: object) -> str:
    cells = {finding.id: formats.measured(finding) for finding in findings}
    template = environment().get_template("page/notebook.html")
    return template.render(findings=findings, notes=notes, cells=cells, run=run)
