"""The commands that plan and run studies."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from caseback.cli import output

ModelName = Annotated[str, Argument(metavar="MODEL", help="A Hugging Face name, or a model's folder.")]
Untrained = Annotated[bool, Option("--untrained", help="Use the architecture with seeded random weights.")]
Seed = Annotated[int, Option(help="Seeds the draws, the controls and any untrained weights.")]
Revision = Annotated[str | None, Option(help="A branch, tag or commit on the hub.")]
Dtype = Annotated[str | None, Option(help="float32 (the default, if it fits), bfloat16 or float16.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:1, mps or auto. The default is the best present.")
]
Bos = Annotated[bool | None, Option(help="Start prompts with BOS. The default is the tokenizer's habit.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run code from the model's repository.")]


def run(
    model: ModelName,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or an earlier run to resume.")],
    study: Annotated[
        list[str] | None, Option(help="A study or a suite; repeatable. The default is all.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer items, with every claim and control.")] = False,
    plan: Annotated[Path | None, Option(metavar="FILE", help="Your own plan: see `caseback init`.")] = None,
    facts: Annotated[
        Path | None, Option(metavar="FILE", help="Your own facts: CSV, TSV, xlsx, JSON Lines or JSON.")
    ] = None,
    text: Annotated[Path | None, Option(metavar="FILE", help="Your own ordinary text, in UTF-8.")] = None,
    untrained: Untrained = False,
    seed: Seed = 0,
    revision: Revision = None,
    dtype: Dtype = None,
    device: Device = None,
    bos: Bos = None,
    engine: Annotated[str, Option(help="fast, or reference: one plain forward pass a trial.")] = "fast",
    trust_remote_code: Trust = False,
) -> None:
    """Run studies on a model, and write the findings and the page."""
    from caseback.runs.runner import run

    finished = run(
        model,
        study,
        out,
        quick=quick,
        plan=plan,
        facts=facts,
        text=text,
        untrained=untrained,
        seed=seed,
        revision=revision,
        dtype=dtype,
        device=device,
        bos=bos,
        engine=engine,
        trust_remote_code=trust_remote_code,
    )
    output.verdicts(finished.findings, finished.failed, finished.page)
    raise typer.Exit(int(bool(finished.failed)))


def check(
    model: ModelName,
    untrained: Untrained = False,
    seed: Seed = 0,
    revision: Revision = None,
    dtype: Dtype = None,
    device: Device = None,
    trust_remote_code: Trust = False,
) -> None:
    """Run the self-check, and say what a model supports."""
    from caseback.model.model import load

    options: dict[str, Any] = {"revision": revision, "dtype": dtype, "device": device}
    output.self_check(
        load(model, untrained=untrained, seed=seed, trust_remote_code=trust_remote_code, **options)
    )


def studies() -> None:
    """List the installed studies."""
    from caseback.studies import catalogue

    rows = [
        (name, plan.suite, str(len(plan.claims)), catalogue.find(name).read("wording")["question"])
        for name, plan in catalogue.make_plan().studies.items()
    ]
    output.table(("Study", "Suite", "Claims", "Question"), rows)


COMMANDS = [run, check, studies]
