"""How a run shows itself in a notebook."""

from pathlib import Path

from caseback.claims.findings import html_table
from caseback.planning import catalogue
from caseback.report import wording
from caseback.store.manifest import Findings, Manifest


def run_summary(manifest: Manifest, saved: Findings, page: Path) -> str:
    """From the saved findings, so that showing a run analyses nothing."""
    plans = manifest.plan.studies
    sentences = {
        f.id: wording.sentence(catalogue.find(f.study), plans[f.study].claims[f.id], f)
        for f in saved.findings
        if f.study not in saved.failed
    }
    return html_table(saved.findings, sentences, title=manifest.model.title, failed=saved.failed, page=page)
