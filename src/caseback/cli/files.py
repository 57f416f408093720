"""A flag for each file that an installed study takes."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from rich.markup import escape
from typer import Option

from caseback.planning.discovery import flag, study_files


def with_file_flags(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with an option for each file in place of its `**files`. Typer reads the signature."""
    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    for name, help in study_files().items():
        option = Option(flag(name), metavar="FILE", help=escape(help), rich_help_panel="Your own files")
        kind = Annotated[Path | None, option]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        )

    @functools.wraps(command)
    def flagged(**arguments: object) -> None:
        command(**arguments)

    flagged.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flagged
