"""The `caseback` command. Each command imports what it needs, so that `--help` answers at once."""

import atexit
import functools
import gc
from collections.abc import Callable
from typing import Any

import typer

from caseback.cli import diffing, explaining, output, reading, running, shapes
from caseback.cli.files import with_file_flags
from caseback.errors import CasebackError


def make_app() -> typer.Typer:
    """The command, with flags for the files of the studies that are installed now."""
    made = typer.Typer(
        help="Pre-registered interpretability studies, with controls, for any causal language model.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    questions = explaining.explain, diffing.diff, shapes.shapes
    for command in (with_file_flags(running.run), *questions, *running.COMMANDS, *reading.COMMANDS):
        made.command()(_guarded(command))
    return made


def _guarded(function: Any) -> Callable[..., None]:
    """A warning is one line. Bad input ends in one line and exit status 2."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> None:
        try:
            with output.plain_warnings():
                function(*args, **kwargs)
        except CasebackError as error:
            output.complain(f"error: {error}")
            raise typer.Exit(2) from error

    return guarded


app = make_app()
gc.set_threshold(20_000)  # At the usual 700, a quarter of the time of importing torch goes to the collector.
atexit.register(gc.freeze)  # Python would spend a last second looking for garbage among torch's modules.
