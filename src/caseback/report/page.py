"""The page: one file, which is a function of the manifest and the captures alone."""

import re
from collections import Counter
from functools import cache
from importlib.metadata import version
from typing import Any

import vl_convert
from jinja2 import Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from markupsafe import Markup
from pydantic import ValidationError

from caseback.hashing import PACKAGE, digest_json, digest_sources
from caseback.report.charts import themed
from caseback.report.wording import FILTERS, headline
from caseback.runs.analysis import Outcome, collected
from caseback.runs.manifest import Findings, Manifest

TEMPLATES = PACKAGE / "report" / "templates"
_EMBEDDED = re.compile(rb'<script type="application/json" id="findings">(.*?)</script>')


def render(manifest: Manifest, outcomes: list[Outcome]) -> str:
    folders = {"page": TEMPLATES} | {
        f"study.{outcome.study.name}": outcome.study.folder for outcome in outcomes
    }
    environment = Environment(
        loader=PrefixLoader({name: FileSystemLoader(folder) for name, folder in folders.items()}),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(FILTERS)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    results = collected(outcomes)
    environment.globals.update(
        manifest=manifest,
        model=manifest.model,
        findings={finding.id: finding for finding in results.findings},
        claims={id: claim for outcome in outcomes for id, claim in outcome.plan.claims.items()},
        headlines={id: headline(outcome, id) for outcome in outcomes for id in outcome.findings},
        figures={id: _spec(chart) for outcome in outcomes for id, chart in figures_of(outcome).items()},
    )
    return environment.get_template("page/page.html").render(
        outcomes=outcomes,
        wordings={outcome.study.name: outcome.study.read("wording") for outcome in outcomes},
        tally=Counter(finding.verdict for finding in results.findings),
        saved=results.model_dump(mode="json"),
        bundle=Markup(_bundle()),
    )


def figures_of(outcome: Outcome) -> dict[str, Any]:
    if outcome.analysis is None:
        return {}
    return {
        id: themed(chart) for id, chart in outcome.study.module("figures").figures(outcome.analysis).items()
    }


def embedded_findings(page: bytes) -> Findings | None:
    found = _EMBEDDED.search(page)
    try:
        return Findings.model_validate_json(found[1]) if found else None
    except ValidationError:
        return None


def builder_digest(outcomes: list[Outcome]) -> str:
    """Changes with any code that could change the page."""
    folders = [PACKAGE / "report", PACKAGE / "maths", *(outcome.study.folder for outcome in outcomes)]
    kinds = (".py", ".html", ".css", ".js", ".toml")
    files = [file for folder in folders for file in folder.rglob("*") if file.suffix in kinds]
    return digest_json([digest_sources(files), version("altair"), version("vl-convert-python")])


def _spec(chart: Any) -> dict:
    # Validation takes longer than all the analyses together, so the tests do it.
    return chart.to_dict(validate=False)


@cache
def _bundle() -> str:
    return vl_convert.javascript_bundle()
