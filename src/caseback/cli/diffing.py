"""The command that compares a fine-tune with its base."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from caseback.cli import output
from caseback.cli.running import Bos, Device, Dtype, Seed, Trust
from caseback.errors import CasebackError


def diff(
    models: Annotated[
        list[str],
        Argument(
            metavar="[BASE] TUNED", help="Hugging Face names, or folders. An adapter names its own base."
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or an earlier run to resume.")],
    prompts: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your own prompts: text, a table or JSON Lines. The page quotes five."),
    ] = None,
    text: Annotated[
        Path | None, Option(metavar="FILE", help="Your own ordinary text. It is never quoted.")
    ] = None,
    chat: Annotated[
        bool, Option("--chat", help="Put plain prompts in the chat template's user turn.")
    ] = False,
    special: Annotated[
        bool, Option("--special", help="Read control tokens that are typed in a prompt as control tokens.")
    ] = False,
    quick: Annotated[bool, Option("--quick", help="Fewer and shorter prompts, and fewer controls.")] = False,
    seed: Seed = 0,
    revision: Annotated[str | None, Option(help="A branch, tag or commit of the fine-tune.")] = None,
    dtype: Dtype = None,
    device: Device = None,
    bos: Bos = None,
    trust_remote_code: Trust = False,
) -> None:
    """Say what a fine-tune changed, where, and at what cost, and write the findings and the page."""
    from caseback.runs.runner import run

    if len(models) > 2:
        raise CasebackError(f"There are {len(models)} models. Give the base, and then one fine-tune.")
    base, tuned = models if len(models) == 2 else (None, models[0])
    options: dict[str, Any] = {"prompts": prompts, "text": text, "quick": quick, "seed": seed}
    options |= {"plan": {"diff": {"reading": {"chat": True}}} if chat else None, "special": special}
    options |= {"revision": revision, "dtype": dtype, "device": device, "bos": bos}
    finished = run(tuned, "diff", out, base=base, trust_remote_code=trust_remote_code, **options)
    output.ending(finished, finished.page)
    raise typer.Exit(int(bool(finished.failed)))
