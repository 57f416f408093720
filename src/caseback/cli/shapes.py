"""The command that finds shapes."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from caseback.cli import output
from caseback.cli.running import (
    Bos,
    Device,
    Dtype,
    ModelName,
    Revision,
    Seed,
    Trust,
    Untrained,
    show_departures,
)


def shapes(
    model: ModelName,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or an earlier run to replace.")],
    words: Annotated[
        Path | None,
        Option(metavar="FILE", help="A list of words, or a table with values, in place of the search."),
    ] = None,
    plan: Annotated[
        Path | None, Option(metavar="FILE", help="Your own plan, with prompts to ask if a shape is used.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer sets, and fewer draws of the null.")] = False,
    untrained: Untrained = False,
    seed: Seed = 0,
    revision: Revision = None,
    dtype: Dtype = None,
    device: Device = None,
    bos: Bos = None,
    trust_remote_code: Trust = False,
    workers: Annotated[int | None, Option(metavar="N", help="Processes that share the cores.")] = None,
) -> None:
    """Find the rings and lines in a model's vocabulary, or the shape of your words, and write the page."""
    from caseback.runs.runner import run

    options: dict[str, Any] = {"revision": revision, "dtype": dtype, "device": device, "bos": bos}
    options |= {
        "untrained": untrained,
        "trust_remote_code": trust_remote_code,
        "plan": plan,
        "workers": workers,
    }
    finished = run(model, "shapes", out, quick=quick, seed=seed, words=words, **options)
    show_departures(finished.manifest.plan)
    output.ending(finished, finished.page)
    raise typer.Exit(int(bool(finished.failed)))
