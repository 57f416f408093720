"""The commands that read finished runs. They need no model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from caseback.cli import output

RunFolder = Annotated[Path, Argument(metavar="DIR", help="A folder that `caseback run` made.")]


def report(
    folder: RunFolder,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the page here, and leave DIR alone.")
    ] = None,
) -> None:
    """Rebuild the findings and the page from a run's captures. Needs no model."""
    from caseback.runs.analysis import collected
    from caseback.runs.saved import Run

    saved = Run(folder)
    page = saved.report(out)
    results = collected(saved.outcomes)
    output.verdicts(results.findings, results.failed, page)
    raise typer.Exit(int(bool(results.failed)))


def verify(folder: RunFolder) -> None:
    """Check a run's hashes, recompute every finding, and compare with its page. Needs no model."""
    from caseback.runs.verify import verify

    result = verify(folder)
    for line in result.checked:
        output.say(line)
    for problem in result.problems:
        output.complain(f"failed: {problem}")
    if not result:
        raise typer.Exit(1)
    output.say("Verified.")


COMMANDS = [report, verify]
