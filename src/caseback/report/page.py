"""The page: one file, which is a function of the manifest, the record and the captures alone."""

import html
import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import vl_convert
from markupsafe import Markup

from caseback.claims.verdict import ALPHA
from caseback.errors import CasebackError
from caseback.hashing import digest_json
from caseback.inputs.writing import write_atomically
from caseback.planning.code import package_digest
from caseback.report.report import Report
from caseback.report.specs import Spec
from caseback.store.folder import MANIFEST, PAGE

# The JSON has its `<` escaped, so whatever these match there holds nothing that a browser would show.
_EMBEDDED = re.compile(rb'<script type="application/json" id="findings">([^<]*)</script>')
_FIGURE = re.compile(
    r'data-figure="([^"]*)"[^<]*</div>\s*<script type="application/json">([^<]*)</script>'
    r'\s*<figcaption>(.*?)<span class="origin">',
    re.DOTALL,
)


def page_of(report: Report, unfinished: bool = False) -> str:
    """The page's HTML, with its findings, figures and scripts inside it.

    An `unfinished` page says so, and names the studies of the plan that the report lacks.
    """
    saved = report.results.model_dump(mode="json")
    to_come = [name for name in report.manifest.plan.studies if name not in report.chapters]
    values = {"saved": saved, "alpha": ALPHA, "unfinished": unfinished, "to_come": to_come}
    return str(report.render("page/page.html", bundle=bundle(), **values))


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


def embedded_findings(page: bytes) -> Any:
    """The JSON of the findings that a page holds, or None if it holds none that can be read."""
    try:
        return json.loads(found[1]) if (found := _EMBEDDED.search(page)) else None
    except (ValueError, RecursionError):
        return None


def embedded_figures(page: bytes) -> Iterator[tuple[str, str, Spec, str]]:
    """Each figure of a page that is as it was written: its study's anchor, its name, its spec and caption."""
    _, *sections = re.split(r'<section id="([^"]*)"', page.decode())
    for anchor, section in zip(sections[::2], sections[1::2], strict=True):
        for id, spec, caption in _FIGURE.findall(section):
            yield html.unescape(anchor), html.unescape(id), json.loads(spec), caption.strip()


def without_findings(page: bytes) -> bytes:
    """All else that is in a page. The findings' last digits, and line endings, differ between machines."""
    return _EMBEDDED.sub(b"<findings>", page, count=1).replace(b"\r\n", b"\n")


def builder_digest() -> str:
    """Changes with any code, beyond the studies' own, that could change the page."""
    return digest_json([package_digest(), *map(version, ("altair", "vl-convert-python", "nh3"))])


@cache
def bundle() -> Markup:
    """Vega-Embed, with Vega and Vega-Lite inside it."""
    return Markup(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"))
