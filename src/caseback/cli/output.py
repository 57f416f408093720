"""What commands print. Names and prompts stay text: no markup, and no control characters."""

from __future__ import annotations

import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from caseback.errors import CasebackWarning, FallbackWarning
from caseback.formats import NOTHING, counted, printable

if TYPE_CHECKING:
    from caseback.claims.findings import Finding
    from caseback.model.model import Model
    from caseback.report.comparison import Comparison
    from caseback.report.report import Report
    from caseback.report.saved import Run

_COLUMNS = 100
_IN_ASCII = str.maketrans("−–“”‘’", "--\"\"''")
_STYLES = {
    "supported": "green",
    "passed": "green",
    "refuted": "red",
    "failed": "red",
    "inconclusive": "yellow",
}


def say(line: str = "", stderr: bool = False) -> None:
    """Print one line, as plain text."""
    console = Console(stderr=stderr)
    console.print(_text(line, console), soft_wrap=True)


def complain(line: str) -> None:
    """Print one line on standard error."""
    say(line, stderr=True)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each of Caseback's warnings as one line on standard error, without Python's file and line."""
    said: set[str] = set()
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **options: Any) -> None:
        if not issubclass(category, CasebackWarning):
            usual(message, category, *where, **options)
        # A fallback is warned of once for each model, and the next model's must show too.
        elif issubclass(category, FallbackWarning) or str(message) not in said:
            said.add(str(message))
            complain(f"warning: {message}")

    with warnings.catch_warnings(action="always", category=CasebackWarning):
        warnings.showwarning = show
        yield


def _text(line: str, console: Console, style: str = "") -> Text:
    """`line` in characters that the console's encoding has: a log on Windows lacks even the minus sign."""
    line = printable(line)
    if not console.encoding.startswith("utf"):
        line = line.translate(_IN_ASCII).encode(console.encoding, "backslashreplace").decode(console.encoding)
    return Text(line, style)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table of text, with verdicts in colour."""
    console = Console()
    columns = [
        Column(_text(header, console), overflow="fold", no_wrap=index == 0)
        for index, header in enumerate(headers)
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, show_edge=False)
    for row in rows:
        grid.add_row(*(_text(cell, console, _STYLES.get(cell, "")) for cell in row))
    if not console.is_terminal:
        console.width = 160
    console.print(grid)


def ending(run: Run, page: Path, with_table: bool = False) -> None:
    """Print what a run's page opens with, the counts of its verdicts, and where the page is."""
    from caseback.claims.findings import Verdict
    from caseback.report.brief import in_brief

    if with_table and run.findings:
        claims = {
            id: claim for study in run.manifest.plan.studies.values() for id, claim in study.claims.items()
        }
        _findings_table([finding.as_decided(claims[finding.id]) for finding in run.findings])
        for line in (f"{finding.id}: {finding.caveat}" for finding in run.findings if finding.caveat):
            _paragraph(line)
    if run.findings:
        say()
        for sentence in in_brief(run.manifest, run.record):
            _paragraph(sentence, "- ")
        counts = Counter[str](finding.verdict for finding in run.findings)
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in get_args(Verdict) if counts[verdict])
        say()
        say(f"{counted(len(run.findings), 'claim')}: {tally}.")
        if not with_table:
            say("To list each with its numbers, give the folder to `caseback report --table`.")
    _close(run.failed, page)


def _paragraph(text: str, mark: str = "") -> None:
    width = min(Console().width, _COLUMNS) if Console().is_terminal else _COLUMNS
    for line in textwrap.wrap(printable(text), width, initial_indent=mark, subsequent_indent="  "):
        say(line)


def _findings_table(findings: Sequence[Finding]) -> None:
    """What each estimate is ends its row or, in a terminal too narrow for that, stands below it."""
    console = Console()
    rows = [{"Claim": f.id, "Verdict": f.verdict, **f.columns()} for f in findings]
    widths = {
        heading: max(len(heading), *(len(row[heading]) for row in rows))
        for heading in rows[0]
        if any(row[heading] != NOTHING for row in rows)
    }
    headings = {heading: heading for heading in widths}
    meanings = ["What is estimated", *(finding.statistic or "" for finding in findings)]
    whole = sum(width + 2 for width in widths.values()) + max(map(len, meanings))
    gap = "\n    " if console.is_terminal and whole > console.width else "  "
    for row, meaning in zip([headings, *rows], meanings, strict=True):
        cells = (Text(printable(row[h]).ljust(width), _STYLES.get(row[h], "")) for h, width in widths.items())
        line = Text("  ").join(cells).append(gap + printable(meaning), "dim")
        console.print(line, style="bold" if row is headings else None, soft_wrap=True)


def comparison(compared: Comparison, page: Path, with_table: bool = False) -> None:
    """Print how the runs are not alike, the tested differences and, if asked, each verdict in each run."""
    if with_table:
        reports = compared.reports.values()
        rows = [
            (id, *(one.findings[id].verdict if id in one.findings else _absence(id, one) for one in reports))
            for study in compared.studies
            for id in study.claims
        ]
        table(("Claim", *compared.reports), rows)
    if unlike := dict.fromkeys(difference.where for difference in compared.differences if difference.unlike):
        _paragraph(f"Not alike, and so not compared: {', '.join(unlike)}. The page says how they differ.")
    _paragraph(compared.headline)
    for claim in compared.leading:
        gap = claim.gaps[0]
        statistic = claim.claim.criteria[gap.criterion].statistic
        _paragraph(f"{claim.id}: higher in {gap.higher} than in {gap.lower} ({statistic}).", "- ")
    for notice in compared.same_weights:
        _paragraph(notice)
    _close(compared.failed, page)


def _absence(claim: str, report: Report) -> str:
    return "failed" if claim in report.claims else "not run"


def _close(failed: Mapping[str, str], page: Path) -> None:
    for study, error in failed.items():
        complain(f"failed: {study}: {error}")
    say()
    say(f"Report: {page}")


def self_check(model: Model) -> None:
    """Print each check, and what the model supports."""
    network = model.network
    dtype = str(network.dtype).removeprefix("torch.")
    say(f"{model.origin.name}: {model.blocks} blocks, {model.heads} heads, {dtype} on {network.device}")
    say()
    found = {kind: network.levels(kind.name) for kind in network.kinds}  # This runs the lazy checks.
    rows = [
        (
            c.name,
            "passed" if c.passed else "failed",
            "–" if c.error is None else f"{c.error:.0e}",
            "–" if c.allowed is None else f"{c.allowed:.0e}",
            c.statement,
        )
        for c in (*model.checks, *model.later_checks)
    ]
    table(("Check", "Result", "Error", "Allowed", "What it tests"), rows)
    say()
    say(f"Engine: {model.engine.name}")
    say(f"Logit lens: {'no' if 'lens' in network.unproved else 'yes'}")
    for kind, levels in found.items():
        where = "every block" if len(levels) >= model.blocks else f"blocks {levels}" if levels else "no"
        say(f"{kind.title}: {where}")
