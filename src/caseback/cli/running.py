"""The commands that plan and run studies."""

import json
import warnings
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from caseback.cli import output
from caseback.errors import CasebackError
from caseback.formats import counted, token

if TYPE_CHECKING:
    from caseback.claims.plan import Plan
    from caseback.runs.estimate import DryRun

_MOST_ROWS_SHOWN = 10

ModelName = Annotated[str, Argument(metavar="MODEL", help="A Hugging Face name, or a model's folder.")]
Untrained = Annotated[bool, Option("--untrained", help="Use the architecture with seeded random weights.")]
Seed = Annotated[int, Option(help="Seeds the draws, the controls and any untrained weights.")]
Revision = Annotated[str | None, Option(help="A branch, tag or commit on the hub.")]
Dtype = Annotated[str | None, Option(help="float32 (the default, if it fits), bfloat16 or float16.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:1, mps or auto. The default is the best present.")
]
Bos = Annotated[bool | None, Option(help="Start prompts with BOS. The default is the tokenizer's habit.")]
Table = Annotated[bool, Option("--table", help="Also list every claim, with its verdict and its numbers.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run code from the model's repository.")]


def run(
    models: Annotated[
        list[str],
        Argument(metavar="MODEL...", help="A Hugging Face name, or a model's folder. Several are compared."),
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder, or an earlier run to resume.")
    ] = None,
    study: Annotated[
        list[str] | None, Option(help="A study or a suite; repeatable. The default is inside and clocks.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer items, with every claim and control.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show tokens, warnings, time and memory. Loads no weights.")
    ] = False,
    table: Table = False,
    plan: Annotated[Path | None, Option(metavar="FILE", help="Your own plan: see `caseback init`.")] = None,
    registration: Annotated[
        Path | None, Option(metavar="FILE", help="A registration. The default is the one beside the plan.")
    ] = None,
    text: Annotated[
        Path | None, Option(metavar="FILE", help="Your own ordinary text.", rich_help_panel="Your own files")
    ] = None,
    base: Annotated[
        str | None, Option(metavar="MODEL", help="The model that MODEL was tuned from, if a study reads it.")
    ] = None,
    untrained: Untrained = False,
    seed: Seed = 0,
    revision: Annotated[
        list[str] | None, Option(help="A branch, tag or commit on the hub. Several are compared.")
    ] = None,
    dtype: Dtype = None,
    device: Device = None,
    bos: Bos = None,
    chat: Annotated[bool, Option("--chat", help="Put each prompt in the chat template's user turn.")] = False,
    chat_option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Pass a value, as JSON or text, to the chat template; repeatable."),
    ] = None,
    special: Annotated[
        bool, Option("--special", help="Read control tokens that are typed in a prompt as control tokens.")
    ] = False,
    engine: Annotated[
        str,
        Option(help="fast; batched, which runs plain padded rows; or reference, one forward pass a trial."),
    ] = "fast",
    trust_remote_code: Trust = False,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers do the capturing.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            metavar="N", help="Processes that share the cores. The default suits the model and the machine."
        ),
    ] = None,
    **files: Path | None,
) -> None:
    """Run studies on a model, or on several, and write the findings and the page."""
    from caseback.runs.request import ExploratoryWarning

    if out is None and not dry_run:
        raise CasebackError("A run needs a folder to write to. Give --out DIR.")
    warnings.simplefilter("ignore", ExploratoryWarning)
    options: dict[str, Any] = {"studies": study or None, "quick": quick, "plan": plan, "text": text, **files}
    options |= {"seed": seed, "dtype": dtype, "device": device, "bos": bos, "chat": chat}
    options |= {"chat_options": _chat_options(chat_option or (), chat), "special": special}
    options |= {
        "trust_remote_code": trust_remote_code,
        "engine": engine,
        "registration": registration,
        "base": base,
    }
    revisions: list[str | None] = [*revision] if revision else [None]
    several = len(models) * len(revisions) > 1
    if dry_run or out is None:
        from caseback.runs.dry_run import dry_run as try_dry

        for model, version in product(models, revisions):
            if several:
                output.say(f"{model}{f' at {version}' if version else ''}")
            _show_dry_run(try_dry(model, revision=version, workers=1 if cluster else workers, **options))
        return
    options |= {"untrained": untrained, "cluster": cluster, "workers": workers}
    if several:
        from caseback.runs.series import run_series

        compared, page = run_series(models, revisions, out, **options)
        show_departures(next(iter(compared.runs.values())).manifest.plan)
        output.comparison(compared, page, table)
        raise typer.Exit(int(bool(compared.failed)))
    from caseback.runs.runner import run

    finished = run(models[0], out=out, revision=revisions[0], **options)
    show_departures(finished.manifest.plan)
    output.ending(finished, finished.page, table)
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
    from caseback.model.load import load

    loaded = load(
        model,
        revision=revision,
        dtype=dtype,
        device=device,
        untrained=untrained,
        seed=seed,
        trust_remote_code=trust_remote_code,
    )
    output.self_check(loaded)


def studies() -> None:
    """List the installed studies."""
    from caseback.planning import catalogue

    rows = [
        (name, plan.suite, str(len(plan.claims)), catalogue.find(name).wording.question)
        for name, plan in catalogue.make_plan(list(catalogue.installed())).studies.items()
    ]
    output.table(("Study", "Suite", "Claims", "Question"), rows)


def init(file: Annotated[Path, Argument(help="Where to write it.")] = Path("plan.toml")) -> None:
    """Write a commented plan, in which to name your own cycles, sets, contrasts and thresholds."""
    from caseback.inputs import arguments
    from caseback.inputs.writing import write_atomically
    from caseback.planning.example import example_plan

    file = arguments.path(file, "file")
    if file.exists() or file.is_symlink():
        raise CasebackError(f"{file} is already there. Give another name.")
    write_atomically(file, example_plan().encode())
    output.say(f"Wrote {file}. Edit it, then try it: caseback run MODEL --plan {file} --dry-run")


def register(plan: Annotated[Path, Argument(metavar="PLAN", help="A plan file.")]) -> None:
    """Freeze a plan's claims, stimuli and thresholds under a hash, with the date and the git commit."""
    from caseback.inputs.plans import registration_path
    from caseback.planning.registering import register

    done = register(plan)
    claims = sum(len(study.claims) for study in done.fixed.studies.values())
    output.say(f"Registered {counted(claims, 'claim')} of {', '.join(done.fixed.studies)}.")
    output.say(f"Hash: {done.hash}")
    output.say(f"Date: {done.date}")
    if done.commit:
        output.say(f"Commit: {done.commit}")
    output.say(f"Keep {registration_path(plan)} beside the plan.")
    output.say("The hash shows which plan was run, not when. To show when, publish it before you run.")


def _chat_options(given: Iterable[str], chat: bool) -> dict[str, object] | None:
    options: dict[str, object] = {}
    for option in given:
        key, equals, value = option.partition("=")
        if not (key and equals) or key in options:
            raise CasebackError(f"Cannot use --chat-option {option}. Give each key once, as KEY=VALUE.")
        try:  # To a template, the text "False" would be true.
            options[key] = json.loads(value.lower() if value.lower() in ("true", "false") else value)
        except (ValueError, RecursionError):
            options[key] = value
    if options and not chat:
        raise CasebackError("--chat-option is for the chat template. Give --chat too.")
    return options or None


def _show_dry_run(tried: "DryRun") -> None:
    from caseback.model.progress import duration

    doubts = list(tried.warnings)
    for study, sets in tried.items.items():
        for found in sets:
            output.say(f"{study}, {found.name}{':' if found.items else '.'}")
            if found.items:
                output.say("  " + "  ".join("|".join(map(token, pieces)) for _, pieces in found.items))
            doubts += [f"{study}, {found.name}: {warning}" for warning in found.warnings]
    output.say()
    rows = [
        (name, f"{cost:,.0f}", duration(cost / tried.speed)) if cost else (name, "unknown", "unknown")
        for name, cost in tried.costs.items()
    ]
    output.table(("Capture", "Tokens", "Time"), rows)
    output.say()
    show_departures(tried.plan)
    for warning in doubts:
        output.say(f"warning: {warning}")
    seconds = sum(tried.costs.values()) / tried.speed
    time = f"{'about' if all(tried.costs.values()) else 'at least'} {duration(seconds)}"
    tested = f"{time}, from a brief test of the device ({tried.device})"
    output.say(f"Time: {tested if seconds else 'unknown, since no study estimates its cost'}.")
    process, together, card = (f"{size / 1e9:.1f} GB" for size in tried.memory)
    memory = f"about {process} for each process"
    if tried.workers > 1:
        memory += f", and {together} for the command with its {tried.workers} workers"
    if tried.memory.card:
        memory = f"about {card} on {tried.device}, and in main memory {memory}"
    output.say(f"Memory: {memory}, in {tried.dtype}.")
    output.say("No weights were loaded, and nothing was written.")


def show_departures(plan: "Plan") -> None:
    """The rows that were left out, and the claims that are not as registered."""
    from caseback.runs.request import changed_claims

    for study in plan.studies.values():
        for row in study.left_out[:_MOST_ROWS_SHOWN]:
            output.say(f"left out: {row.row} ({row.content}): {row.reason}")
        if len(study.left_out) > _MOST_ROWS_SHOWN:
            output.say(f"left out: {counted(len(study.left_out) - _MOST_ROWS_SHOWN, 'more row')}")
    for change, ids in changed_claims(plan).items():
        output.say(f"exploratory: {', '.join(ids)}: {change}")
    if plan.not_run:
        output.say(f"registered but not run: {', '.join(plan.not_run)}")


COMMANDS = [check, studies, init, register]
