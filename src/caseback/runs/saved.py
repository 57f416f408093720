"""A run that is on disk: its findings, captures, figures and page."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import xarray as xr

from caseback.claims.findings import Finding
from caseback.errors import CasebackError
from caseback.report.page import builder_digest, figures_of, render
from caseback.runs.analysis import Outcome, analyse_run, collected
from caseback.runs.folder import FINDINGS, PAGE, Folder, as_json, write_atomically
from caseback.runs.manifest import Findings, Published


class Run:
    """Made by `caseback.run` and `caseback.open`."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.folder = Folder(Path(path))
        self.manifest = self.folder.manifest()

    def __repr__(self) -> str:
        return f"<caseback.Run of {self.manifest.model.title!r} in {str(self.folder.path)!r}>"

    @property
    def page(self) -> Path:
        return self.folder.path / PAGE

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """Every study, analysed afresh from its captures."""
        return analyse_run(self.folder, self.manifest)

    @cached_property
    def _saved(self) -> Findings:
        return self.folder.findings() if self.manifest.published else collected(self.outcomes)

    @property
    def findings(self) -> list[Finding]:
        return self._saved.findings

    @property
    def failed(self) -> dict[str, str]:
        """The studies that have no findings, each with its error."""
        return self._saved.failed

    def finding(self, id: str) -> Finding:
        return _pick("finding", id, {finding.id: finding for finding in self.findings})

    def capture(self, name: str) -> xr.Dataset:
        """A study's raw measurements, checked against their hash. The twin's are `NAME.twin`."""
        return self.folder.read_capture(name, _pick("capture", name, self.manifest.captures))

    @cached_property
    def figures(self) -> dict[str, Any]:
        """Altair charts, by name."""
        return {id: chart for outcome in self.outcomes for id, chart in figures_of(outcome).items()}

    def figure(self, id: str) -> Any:
        return _pick("figure", id, self.figures)

    def report(self, out: str | os.PathLike | None = None) -> Path:
        """Rebuild the findings and the page from the captures. With `out`, write only a page, there."""
        if out is not None and Path(out).resolve() != self.page.resolve():
            if Path(out).suffix.lower() not in (".html", ".htm"):
                raise CasebackError(f"The page is HTML, and {out} is not named so. End the name in .html.")
            write_atomically(Path(out), render(self.manifest, self.outcomes).encode())
            return Path(out)
        with self.folder.locked():
            self.publish()
        return self.page

    def publish(self) -> None:
        """Write findings.json and report.html. The caller holds the folder's lock."""
        self.manifest = self.folder.manifest()
        self.outcomes = analyse_run(self.folder, self.manifest)
        self._saved = collected(self.outcomes)
        published = Published(
            findings=self.folder.write(FINDINGS, as_json(self._saved)),
            page=self.folder.write(PAGE, render(self.manifest, self.outcomes).encode()),
            builder=builder_digest(self.outcomes),
        )
        self.manifest = self.manifest.model_copy(update={"published": published})
        self.folder.save(self.manifest)


def open(path: str | os.PathLike) -> Run:
    """Open a run folder. This needs no model, and never imports torch."""
    return Run(path)


def _pick(kind: str, name: str, choices: dict[str, Any]) -> Any:
    if name not in choices:
        raise CasebackError(f"This run has no {kind} {name!r}. It has: {', '.join(choices) or 'none'}.")
    return choices[name]
