"""The API reference says which names are public, so it must list all that the package offers."""

import pkgutil
import re
from pathlib import Path

import caseback
import caseback.trials

PAGE = Path(__file__).parents[2] / "docs" / "api.md"


def test_the_reference_lists_every_public_name_and_each_imports():
    listed = re.findall(r"^\| `(caseback\.[\w.]+)`", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    offered = {f"caseback.{name}" for name in dir(caseback)}
    offered |= {f"caseback.trials.{name}" for name in caseback.trials.__all__}
    assert offered - set(listed) == set()
    for name in listed:
        pkgutil.resolve_name(name)
