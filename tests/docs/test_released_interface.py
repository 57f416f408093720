"""Every name, parameter, flag and macro that release 0.1 offered is still where it was."""

import hashlib
import inspect
import pkgutil
import re
import tomllib
from pathlib import Path

import pytest
import typer

import caseback
from caseback.cli.main import app

RELEASED = Path(__file__).parents[1] / "fixtures" / "release-0.1"
OFFERED = tomllib.loads((RELEASED / "interface.toml").read_text(encoding="utf-8"))
DIGESTS = {
    "interface.toml": "d477d157b26afc72b486dd1a94ef00837ab45e0d85ace0c474b3ecdd8d939775",
    "notebook.md": "2d3ac0d329abe94031d238820370de0dc3181978fea4282706ff0c91a2d58552",
    "writing-a-study.md": "3f38eb45438c9eaa6d52d9dab86b4cadd565d05748f91322bc30734e713be16b",
}


def test_the_released_files_are_unedited():
    """If a released example fails, mend the product and not the example."""
    assert {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in RELEASED.iterdir()
    } == DIGESTS


@pytest.mark.parametrize("name", OFFERED["names"])
def test_a_released_name_imports_and_takes_its_arguments(name):
    found, parameters = pkgutil.resolve_name(name), OFFERED["names"][name]
    if not parameters:
        return
    signature = inspect.signature(found)
    signature.bind(**{parameter: None for parameter in parameters if parameter != "*"})
    positional = parameters[: parameters.index("*")] if "*" in parameters else parameters
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind_partial(*positional)


@pytest.mark.parametrize("command", OFFERED["flags"])
def test_a_released_command_keeps_its_flags(command):
    parameters = typer.main.get_command(app).commands[command].params
    flags = {flag for parameter in parameters for flag in (*parameter.opts, *parameter.secondary_opts)}
    assert flags >= set(OFFERED["flags"][command])


def test_the_released_macros_are_kept():
    """The released study of test_walkthroughs.py imports this template as page/parts.html."""
    (template,) = Path(caseback.__file__).parent.rglob("parts.html")
    macros = re.findall(r"{%-? macro (\w+)", template.read_text(encoding="utf-8"))
    assert set(macros) >= set(OFFERED["macros"]["page/parts.html"])
