"""The `caseback` command. Each command imports what it needs, so that `--help` answers at once."""

import functools
from collections.abc import Callable
from typing import Any

import typer

from caseback.cli import output, reading, running
from caseback.errors import CasebackError

app = typer.Typer(
    help="Pre-registered interpretability studies, with controls, for any causal language model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _guarded(function: Any) -> Callable[..., None]:
    """Bad input ends in one line and exit status 2."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> None:
        try:
            function(*args, **kwargs)
        except CasebackError as error:
            output.complain(f"error: {error}")
            raise typer.Exit(2) from error

    return guarded


for command in (*running.COMMANDS, *reading.COMMANDS):
    app.command()(_guarded(command))
