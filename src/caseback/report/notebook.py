"""How a run shows itself in a notebook."""

from pathlib import Path

from caseback.claims.findings import html_table
from caseback.report import wording
from caseback.report.analysis import Outcome
from caseback.store.manifest import Findings


def run_summary(title: str, saved: Findings, outcomes: list[Outcome], page: Path) -> str:
    """The saved findings, each with the sentence that the page gives it."""
    sentences = {
        id: wording.headline(outcome, id)
        for outcome in outcomes
        if outcome.study.name not in saved.failed
        for id in outcome.findings
    }
    return html_table(saved.findings, sentences, title=title, failed=saved.failed, page=page)
