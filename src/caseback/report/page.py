"""The page: one file, which is a function of the manifest and the captures alone."""

import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import vl_convert
from markupsafe import Markup
from pydantic import ValidationError

from caseback.claims.verdict import ALPHA
from caseback.errors import CasebackError
from caseback.hashing import PACKAGE, digest_json, digest_sources
from caseback.inputs.writing import write_atomically
from caseback.report.analysis import Outcome
from caseback.report.report import Report
from caseback.report.specs import figures_of as figures_of
from caseback.store.folder import MANIFEST, PAGE
from caseback.store.manifest import Findings, Manifest

# The JSON has its `<` escaped, so whatever this matches holds nothing that a browser would show.
_EMBEDDED = re.compile(rb'<script type="application/json" id="findings">([^<]*)</script>')


def results_of(report: Report) -> Findings:
    """What findings.json holds. It has the format of its run."""
    return report.results.model_copy(update={"format": report.manifest.format})


def page_of(report: Report, unfinished: bool = False) -> str:
    """The page's HTML, with its findings, figures and scripts inside it.

    An `unfinished` page says so, and names the studies of the plan that the report lacks.
    """
    saved = results_of(report).model_dump(mode="json")
    to_come = [name for name in report.manifest.plan.studies if name not in report.outcomes]
    values = {"saved": saved, "alpha": ALPHA, "unfinished": unfinished, "to_come": to_come}
    return str(report.render("page/page.html", bundle=bundle(), **values))


def render(manifest: Manifest, outcomes: list[Outcome]) -> str:
    """The page of studies that are in no run folder, as when one is being written. Any fault raises."""
    report = Report(manifest, outcomes)
    if report.faults:
        raise RuntimeError(report.faults)
    return page_of(report)


def write_page(out: Path, build: Callable[[], str]) -> Path:
    """Write a page outside any run. The name is checked before the work of building it."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise CasebackError(f"The page is HTML, and {out} is not named so. End the name in .html.")
    if out.name == PAGE and out.with_name(MANIFEST).exists():
        raise CasebackError(
            f"{out} is a run's own page, and replacing it would spoil that run. Use another name."
        )
    write_atomically(out, build().encode())
    return out


def embedded_findings(page: bytes) -> Findings | None:
    """The findings that a page holds, or None if it holds none that can be read."""
    found = _EMBEDDED.search(page)
    try:
        return Findings.model_validate_json(found[1]) if found else None
    except ValidationError:
        return None


def without_findings(page: bytes) -> bytes:
    """All else that is in a page. The findings' last digits, and line endings, differ between machines."""
    return _EMBEDDED.sub(b"<findings>", page, count=1).replace(b"\r\n", b"\n")


def builder_digest(outcomes: list[Outcome]) -> str:
    """Changes with any code that could change the page."""
    folders = [PACKAGE / part for part in ("report", "charts", "clocks", "maths", "claims")]
    folders += [outcome.study.folder for outcome in outcomes]
    kinds = (".py", ".html", ".css", ".js", ".toml", ".txt")
    files = [file for folder in folders for file in folder.rglob("*") if file.suffix in kinds]
    files.append(PACKAGE / "formats.py")
    return digest_json([digest_sources(files), version("altair"), version("vl-convert-python")])


@cache
def bundle() -> Markup:
    """Vega-Embed, with Vega and Vega-Lite inside it."""
    return Markup(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"))
