"""A run that is on disk: its findings, captures, figures and page."""

import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import xarray as xr

from caseback.claims.findings import Finding, FindingList
from caseback.errors import CasebackError, CasebackWarning
from caseback.hashing import digest
from caseback.inputs import arguments
from caseback.records import as_json
from caseback.report import notebook
from caseback.report.analysis import Outcome, analyse_run, collected
from caseback.report.draft import Draft
from caseback.report.page import builder_digest, page_of, results_of, write_page
from caseback.report.report import Drawn, Report
from caseback.report.rows import Rows, rows_of
from caseback.report.specs import figures_of
from caseback.store import replacing
from caseback.store.folder import FINDINGS, PAGE, Folder
from caseback.store.manifest import Findings, Published


class Run:
    """Made by `caseback.run` and `caseback.open`."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.folder = Folder(arguments.path(path, "path"))
        self.manifest = self.folder.manifest()

    def __fspath__(self) -> str:
        """A run stands for its folder, wherever a path is wanted."""
        return str(self.folder.path)

    def __repr__(self) -> str:
        return f"<caseback.Run of {self.manifest.model.title!r} in {str(self.folder.path)!r}>"

    def _repr_html_(self) -> str:
        return notebook.run_summary(self.manifest.model.title, self._saved, self.outcomes, self.page)

    @property
    def page(self) -> Path:
        """Where the run's page is."""
        return self.folder.path / PAGE

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """Every study, analysed afresh from its captures."""
        return analyse_run(self.folder, self.manifest)

    @cached_property
    def _saved(self) -> Findings:
        published = self.manifest.published
        if published is None:
            return collected(self.outcomes)
        saved = self.folder.findings()
        if digest(self.folder.read(FINDINGS)) != published.findings:
            warnings.warn(
                f"{self.folder.path / FINDINGS} has changed since the run was saved. "
                "Open the run again, or rebuild it with `caseback report`.",
                CasebackWarning,
                stacklevel=4,
            )
        # Findings of format 1 do not say what their estimates are.
        claims = {id: c for study in self.manifest.plan.studies.values() for id, c in study.claims.items()}
        named = [
            f.model_copy(update={"statistic": claims[f.id].statistic}) if f.id in claims else f
            for f in saved.findings
        ]
        return saved.model_copy(update={"findings": named})

    @property
    def findings(self) -> list[Finding]:
        """A finding for each claim, in the order of the page."""
        return FindingList(self._saved.findings)

    @property
    def failed(self) -> dict[str, str]:
        """The studies whose findings or section could not be made, each with its error."""
        return self._saved.failed

    @property
    def fallbacks(self) -> list[str]:
        """Each way in which the model or a file was not handled as was first chosen."""
        return self.manifest.every_fallback

    def finding(self, id: str) -> Finding:
        """The finding of the claim `id`, such as `lens.sudden`."""
        return _pick("finding", id, {finding.id: finding for finding in self.findings})

    def capture(self, name: str) -> xr.Dataset:
        """A study's raw measurements, checked against their hash. The twin's are `NAME.twin`."""
        return self.folder.read_capture(name, _pick("capture", name, self.manifest.captures))

    @cached_property
    def figures(self) -> dict[str, Any]:
        """Altair charts, by name."""
        return {id: chart for outcome in self.outcomes for id, chart in figures_of(outcome).items()}

    def figure(self, id: str) -> Any:
        """The Altair chart `id`."""
        return _pick("figure", id, self.figures)

    @cached_property
    def rows(self) -> list[Rows]:
        """Each capture's prompts, with their own results."""
        return rows_of(self.folder, self.manifest)

    def report(self, out: str | os.PathLike | None = None) -> Path:
        """Rebuild the findings and the page from the captures. With `out`, write only a page, there."""
        page = self.page if out is None else arguments.path(out, "out")
        if os.path.realpath(page) != os.path.realpath(self.page):
            return write_page(page, self._html)
        with self.folder.locked():
            replacing.finish_replacing(self.folder)
            self.publish()
        return self.page

    def publish(self, draft: Draft | None = None) -> None:
        """Write findings.json and report.html, going on from the run's `draft`. The caller holds the lock."""
        draft = draft or Draft(self.folder)
        self.manifest = self.folder.manifest()
        self.outcomes = analyse_run(self.folder, self.manifest, draft.outcomes)
        self._refuse_to_lose_findings()
        self.rows = rows_of(self.folder, self.manifest)
        page = self._html(draft.drawn)
        published = Published(
            findings=self.folder.write(FINDINGS, as_json(self._saved)),
            page=self.folder.write(PAGE, page.encode()),
            builder=builder_digest(self.outcomes),
        )
        self.manifest = self.manifest.model_copy(update={"published": published})
        self.folder.save(self.manifest)

    def _refuse_to_lose_findings(self) -> None:
        had = self.folder.studies_with_findings()
        for outcome in self.outcomes:
            if self.manifest.published and outcome.error and outcome.study.name in had:
                raise CasebackError(
                    f"The saved findings of {outcome.study.name} cannot be recomputed ({outcome.error}), so "
                    "nothing was overwritten. Give --out for a page without them, or run the study again."
                )

    def _html(self, drawn: dict[str, Drawn] | None = None) -> str:
        """Also brings `findings` and `failed` into line with the page."""
        report = Report(self.manifest, self.outcomes, self.rows, drawn=drawn)
        self._saved = results_of(report)
        return page_of(report)


def open(path: str | os.PathLike) -> Run:
    """Open a run folder. This needs no model, and never imports torch."""
    return Run(path)


def _pick(kind: str, name: str, choices: dict[str, Any]) -> Any:
    if not isinstance(name, str) or name not in choices:
        raise CasebackError(f"This run has no {kind} {name!r}. It has: {', '.join(choices) or 'none'}.")
    return choices[name]
