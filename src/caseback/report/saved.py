"""A run that is on disk: its findings, captures, figures and page."""

import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import xarray as xr

from caseback.claims.findings import Finding, FindingList, html_table
from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs import arguments
from caseback.planning import catalogue
from caseback.planning.code import analysis_digest
from caseback.planning.reach import is_prefix
from caseback.report import privacy, specs
from caseback.report.analysis import Outcome
from caseback.report.chapter import RunRecord
from caseback.report.draft import Draft, with_marks_checked
from caseback.report.page import embedded_findings, page_of, write_page
from caseback.report.report import Report, results_of
from caseback.report.stored import is_intact
from caseback.report.writing import figures_of
from caseback.store.folder import FINDINGS, PAGE, RECORD, Folder
from caseback.store.manifest import Findings, Manifest
from caseback.store.work import Work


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
        chapters = self.record.chapters.values()
        sentences = {
            id: f"{said.sentence} {said.caveat}".strip()
            for chapter in chapters
            for id, said in chapter.said.items()
        }
        title = self.manifest.model.title
        return html_table(self.findings, sentences, title=title, failed=self.failed, page=self.page)

    @property
    def page(self) -> Path:
        """Where the run's page is."""
        return self.folder.path / PAGE

    @cached_property
    def _draft(self) -> Draft:
        return Draft(self.folder, earlier=self.folder)

    @cached_property
    def _checked(self) -> Manifest:
        return with_marks_checked(self.folder, self.manifest)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """The studies whose findings can be recomputed, each analysed afresh from its captures."""
        return list(
            filter(None, (self._draft.outcome(self._checked, name) for name in self.manifest.plan.studies))
        )

    @cached_property
    def record(self) -> RunRecord:
        """Each study's findings, words, figures and tables, as `report` would show them."""
        if is_intact(self.folder, self.manifest, RECORD):
            stored, plans = self._draft.stored, self.manifest.plan.studies
            studies = filter(None, (catalogue.analyser(name, plan) for name, plan in plans.items()))
            if all(stored.chapters[study.name].code == analysis_digest(study) for study in studies):
                return stored
        return self._draft.record(self._checked)

    def parts(self, key: str = "") -> Report:
        """What a page or an export of this run is made of."""
        return self._draft.report(self._checked, self.record, key)

    @cached_property
    def _saved(self) -> Findings:
        if self.manifest.published is None:
            return results_of(self._checked, self.record)
        saved = self.folder.findings()
        if not is_intact(self.folder, self.manifest, FINDINGS):
            warnings.warn(
                f"{self.folder.path / FINDINGS} has changed since the run was saved. "
                "Open the run again, or rebuild it with `caseback report`.",
                CasebackWarning,
                stacklevel=4,
            )
        return saved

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
        found = {finding.id: finding for finding in self.findings}
        if isinstance(id, str) and id not in found and (heirs := [h for h in found if is_prefix(id, h)]):
            raise CasebackError(f"This run has no finding {id!r}. In its place are: {', '.join(heirs)}.")
        return _pick("finding", id, found)

    def capture(self, name: str) -> xr.Dataset:
        """A study's raw measurements, checked against their hash. The twin's are `NAME.twin`."""
        return self.folder.read_capture(name, _pick("capture", name, self.manifest.captures))

    @cached_property
    def figures(self) -> dict[str, Any]:
        """Altair charts, by name."""
        live = {outcome.study.name: outcome for outcome in self.outcomes}
        figures: dict[str, Any] = {}
        for name in self.manifest.plan.studies:
            if name in live:
                figures |= figures_of(live[name])
            else:
                figures |= {
                    id: specs.chart_of(spec) for id, spec in self.record.chapters[name].figures.items()
                }
        return figures

    def figure(self, id: str) -> Any:
        """The Altair chart `id`."""
        return _pick("figure", id, self.figures)

    def report(self, out: str | os.PathLike | None = None) -> Path:
        """Rebuild the findings and the page. With `out`, write only a page, there.

        A study is recomputed from its captures if its code is unchanged, or still gives the stored findings.
        Any other is shown as the run stored it.
        """
        page = self.page if out is None else arguments.path(out, "out")
        if os.path.realpath(page) != os.path.realpath(self.page):
            return write_page(page, self._html)
        with self.folder.locked():
            Work(self.folder).finish_moving()
            now = Run(self.folder.path)
            if now._may_be_rebuilt():
                now._draft.publish(now.manifest)
        self.__dict__ = vars(Run(self.folder.path))
        return self.page

    def _html(self) -> str:
        """Also brings `findings` and `failed` into line with the page."""
        report = self._draft.report(self._checked, self._draft.record(self._checked))
        self._saved = report.results
        return page_of(report)

    def _may_be_rebuilt(self) -> bool:
        """Never at the cost of findings, or of a page that says more than a new one could."""
        for name, chapter in self._draft.record(self._checked).chapters.items():
            is_lost = name not in self._draft.stored.chapters and name not in self.manifest.failed
            if self.manifest.published and chapter.error and is_lost:
                raise CasebackError(
                    f"The findings of {name} are damaged, and cannot be recomputed ({chapter.error}), so "
                    "nothing was overwritten. Give --out for a page without them, or run the study again."
                )
        kept = self._draft.not_recomputed
        is_only_record = bool(kept) and not is_intact(self.folder, self.manifest, RECORD)
        keeps_page = is_only_record and is_intact(self.folder, self.manifest, PAGE)
        # A page that no record stands behind may say what no page should.
        on_page = embedded_findings(self.folder.read(PAGE)) if keeps_page else None
        if on_page and [f["registered"] for f in on_page["findings"]] != [
            f.registered for f in self.findings
        ]:
            keeps_page = False
        keeps_page &= not privacy.has_something_to_hide(self.manifest)
        for why in dict.fromkeys(kept.values()):
            names = ", ".join(name for name in kept if kept[name] == why)
            result = "The page is left as it is" if keeps_page else "The page shows what the run stored"
            warnings.warn(f"Not recomputed, since {why}: {names}. {result}.", CasebackWarning, stacklevel=3)
        return not keeps_page


def open(path: str | os.PathLike) -> Run:
    """Open a run folder. This needs no model, and never imports torch."""
    return Run(path)


def _pick(kind: str, name: str, choices: dict[str, Any]) -> Any:
    if not isinstance(name, str) or name not in choices:
        raise CasebackError(f"This run has no {kind} {name!r}. It has: {', '.join(choices) or 'none'}.")
    return choices[name]
