"""Whether code is the user's or a library's, and names for it that are the same on every machine."""

import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

_MADE_IN_PYTHON = 1 << 9  # a flag of a class


class Origins:
    """`home` is the namespace of the covered function. Its package is the user's, installed or not."""

    def __init__(self, home: Mapping[str, Any]) -> None:
        self.home = home
        self._package = _top(home.get("__name__"))

    def is_users(self, thing: FunctionType | ModuleType | type) -> bool:
        """Whether it is neither Python's, Caseback's nor an installed library's."""
        if not isinstance(thing, type):
            space = thing.__globals__ if isinstance(thing, FunctionType) else vars(thing)
            return self._is_users(_top(space.get("__name__")), _place(space))
        if thing.__module__ == "builtins":  # So is a class that `exec` made.
            return bool(thing.__flags__ & _MADE_IN_PYTHON) and "__module__" in vars(thing)
        module = sys.modules.get(thing.__module__) or sys.modules.get(_top(thing.__module__))
        return module is None or self.is_users(module)

    def would_be_users(self, module: str) -> bool:
        """The same, of a module that may not be imported yet. One that cannot be found may be the user's."""
        if loaded := sys.modules.get(top := _top(module)):
            return self.is_users(loaded)
        if (spec := find_spec(top)) is None:
            return True
        places = [spec.origin] if spec.has_location else spec.submodule_search_locations
        return self._is_users(top, next(iter(places or ()), None))

    def label(self, space: Mapping[str, Any], name: str) -> str:
        """`name` after its module's, unless that is home. A script is called as it would be if imported."""
        module = space.get("__name__")
        if module == self.home.get("__name__") or module in (None, "builtins"):
            module = None
        elif module == "__main__":
            module = getattr(space.get("__spec__"), "name", None) or Path(space.get("__file__", "")).stem
        return ".".join(filter(None, (module, name.replace("<locals>.", ""))))

    def _is_users(self, package: str, place: str | None) -> bool:
        if package == "caseback":
            return False
        if package == self._package and package not in sys.stdlib_module_names:
            return True
        return not _is_installed(place) if place else package not in sys.stdlib_module_names


def public_name(module: str | None, name: str) -> str:
    """Of a library's object, without the private modules among which a new version may move it."""
    top, *inner = (module or "").split(".")
    public = () if top == "caseback" else takewhile(lambda part: not part.startswith("_"), inner)
    return ".".join([top, *public, name])


def _top(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _place(space: Mapping[str, Any]) -> str | None:
    return space.get("__file__") or next(iter(space.get("__path__", ())), None)


@cache
def _is_installed(place: str) -> bool:
    path = Path(place)
    return path.is_relative_to(sysconfig.get_path("stdlib")) or bool(
        {"site-packages", "dist-packages"} & set(path.parts)
    )
