"""The commands that read finished runs. They need no model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from caseback.cli import output
from caseback.cli.running import Table

RunFolder = Annotated[Path, Argument(metavar="DIR", help="A folder that `caseback run` made.")]


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="A run's folder, or several to compare.")],
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write the page here, and leave DIR alone. For several runs: comparison.html.",
        ),
    ] = None,
    table: Table = False,
) -> None:
    """Rebuild a run's findings and page from its captures, or compare several runs. Needs no model."""
    from caseback.report.comparison import COMPARISON, Comparison
    from caseback.report.saved import Run

    if len(folders) == 1:
        saved = Run(folders[0])
        page = saved.report(out)
        output.ending(saved, page, table)
        raise typer.Exit(int(bool(saved.failed)))
    compared = Comparison(folders)
    output.comparison(compared, compared.write(out or COMPARISON), table)
    raise typer.Exit(int(bool(compared.failed)))


def export(
    folder: RunFolder,
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME]...", help="A figure, `findings`, a table of rows or a study. The default is all."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="A folder; or, for one NAME, a file ending in .svg, .png, .pdf or .csv."),
    ] = None,
    format: Annotated[
        str | None, Option(help="Of figures in a folder: svg (the default), png or pdf.")
    ] = None,
    choose: Annotated[
        list[str] | None,
        Option(
            metavar="CONTROL=VALUE", help="Set a figure's menu or slider, as the page shows it; repeatable."
        ),
    ] = None,
    titles: Annotated[bool, Option(help="Head each figure with its model, settings and caption.")] = True,
) -> None:
    """Write figures as SVG, PNG or PDF, and findings and per-prompt rows as CSV. Without --out, list them."""
    from caseback.report import export
    from caseback.report.saved import Run

    if out is None:
        output.table(("Name", "Formats", "Controls"), export.listing(Run(folder), names or ()))
        output.say("Nothing was written: give --out.", stderr=True)
        return
    choices = {control: value for control, _, value in (choice.partition("=") for choice in choose or ())}
    for path in export.export(folder, out, names or (), format=format, choose=choices, titles=titles):
        output.say(str(path))


def verify(folder: RunFolder) -> None:
    """Check a run's hashes and registration, and recompute every finding and the page. Needs no model."""
    from caseback.runs.verify import verify

    result = verify(folder)
    for line in result.checked:
        output.say(line)
    for problem in result.problems:
        output.complain(f"failed: {problem}")
    if not result:
        raise typer.Exit(1)
    output.say(result.conclusion)


COMMANDS = [report, verify, export]
