"""The page of a run that is still going: the studies finished so far, and the names of the rest."""

from caseback.report.analysis import Outcome, analyse_study, with_adjusted_p
from caseback.report.page import page_of
from caseback.report.report import Drawn, Report
from caseback.report.rows import Rows, shown_rows
from caseback.store.folder import Folder
from caseback.store.manifest import Manifest
from caseback.studies.study import capture_names


class Draft:
    """Keep one for the whole run: it analyses and draws each study once, however often it is asked."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.outcomes: dict[str, Outcome] = {}
        self._rows: list[Rows] = []
        self.drawn: dict[str, Drawn] = {}

    def page(self, manifest: Manifest) -> str | None:
        """The page's HTML, marked as unfinished. None if no study has finished since it was last asked."""
        studies = manifest.plan.studies
        new = [name for name in studies if name not in self.outcomes and _is_finished(manifest, name)]
        if not new:
            return None
        for name in new:
            outcome = self.outcomes[name] = analyse_study(self._folder, manifest, name)
            if outcome.setup:
                self._rows += shown_rows(manifest, name, outcome.setup.captures[name])
        outcomes = with_adjusted_p([self.outcomes[name] for name in studies if name in self.outcomes])
        return page_of(Report(manifest, outcomes, self._rows, drawn=self.drawn), unfinished=True)


def _is_finished(manifest: Manifest, name: str) -> bool:
    if name in manifest.unsupported or name in manifest.failed:
        return True
    studies = manifest.plan.studies
    used = (c for other in (*studies[name].needs, name) for c in capture_names(other, studies[other]))
    return all(capture in manifest.captures or capture in manifest.failed for capture in used)
