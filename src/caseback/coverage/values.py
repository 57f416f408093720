"""Hashes of the values that code reads."""

import dataclasses
import inspect
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

from caseback.coverage.contents import contents
from caseback.coverage.files import Files, may_be_path
from caseback.coverage.origins import Origins, public_name
from caseback.hashing import digest, digest_json

_PLAIN = (type(None), bool, int, float, complex, range, type(...))


class Hasher:
    """A function or class of the user's is handed to `cover`, and counts as whatever that returns."""

    def __init__(self, origins: Origins, files: Files, cover: Callable[[Any], object]) -> None:
        self._origins, self._files, self._cover = origins, files, cover
        self._seen: dict[int, tuple[object, str]] = {}  # Each value is kept, so that no other gets its id.
        self._gaps: list[str] = []
        self.caches: list[Callable[[], None]] = []  # each empties that of one of the user's functions

    def hash(self, value: object) -> tuple[str, list[str]]:
        """A SHA-256, and a phrase for each part of the value that it leaves out."""
        outer, self._gaps = self._gaps, []
        found = digest_json(self._of(value)), self._gaps
        self._gaps = outer
        return found

    def _of(self, value: Any) -> object:
        if type(value) in _PLAIN:
            return hex(value) if type(value) is int else repr(value)
        if type(value) is str and not may_be_path(value):
            return ascii(value)
        if isinstance(value, FunctionType | type) and self._origins.is_users(value):
            return self._cover(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"a cycle to {type(value).__name__}"
            try:
                parts = self._parts(value)
            except Exception:  # An object of any library may raise anything.
                self._gaps.append(f"an object of type {type(value).__name__}, which cannot be hashed")
                parts = type(value).__name__
            self._seen[id(value)] = value, digest_json(parts)
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> object:
        kind = type(value)
        if kind is str or isinstance(value, PurePath):
            return self._path(value)
        if kind in (bytes, bytearray):
            return digest(value)
        if kind in (list, tuple, dict):
            return [kind.__name__, *map(self._of, value.items() if kind is dict else value)]
        if isinstance(value, set | frozenset):
            return [self._of(kind), *sorted(str(self._of(item)) for item in value)]
        if isinstance(value, ModuleType):
            if self._origins.is_users(value):
                self._gaps.append("a module that is used as a whole, so that its parts in use are not known")
                return self._origins.label(vars(value), "")
            return value.__name__
        if value is os.environ:
            self._gaps.append("the environment")
            return "the environment"
        return self._looked_through(value) if callable(value) else self._of(contents(value))

    def _path(self, path: str | PurePath) -> object:
        if hashes := self._files.content(path):
            return [ascii(PurePath(path).name), hashes]
        if folder := self._files.folder(path):
            self._gaps.append("a folder, of which only the files that the code names in full are covered")
        return ascii(folder or (path if isinstance(path, str) else path.as_posix()))

    def _looked_through(self, value: Any) -> object:
        """A library's callable counts by its name, and by whatever the user has put in it."""
        if isinstance(value, MethodType):
            return self._of((value.__func__, value.__self__))
        if isinstance(value, BuiltinFunctionType) and not isinstance(value.__self__, ModuleType | None):
            return self._of((value.__name__, value.__self__))
        if self._origins.is_users(type(value)) and not isinstance(value, type):
            return self._of(contents(value))
        inner = value if isinstance(value, type) else inspect.unwrap(value)
        if isinstance(inner, FunctionType) and self._origins.is_users(inner):
            self.caches += [value.cache_clear] if hasattr(value, "cache_clear") else []
            if not isinstance(value, FunctionType):
                return self._of(value.__wrapped__)
            return self._of(getattr(value, "registry", None) or list(closure_of(value).values()))
        if not isinstance(name := getattr(inner, "__qualname__", None), str):
            return self._of(contents(inner))
        held = closure_of(inner) if isinstance(inner, FunctionType) and "<locals>" in name else {}
        return [public_name(getattr(value, "__module__", None), name), self._of(list(held.values()))]


def closure_of(function: FunctionType) -> dict[str, object]:
    """By name, the variables of enclosing functions that have a value."""
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            held[name] = cell.cell_contents
        except ValueError:
            continue
    return held


def members_of(kind: type, origins: Origins) -> dict[str, object]:
    """What the body of a class defines, with its methods as plain functions, and its fields' defaults."""

    def is_written(name: str, member: object) -> bool:
        """Python and libraries add private members of their own, which differ between their versions."""
        if name.startswith("_") and isinstance(member, FunctionType):
            code = (inner := inspect.unwrap(member)).__code__
            is_generated = (
                code.co_filename == "<string>" and code.co_qualname != f"{kind.__qualname__}.{name}"
            )
            return origins.is_users(inner) and not is_generated and not name.startswith("__annotate")
        is_special = name == "_abc_impl" or (name.startswith("_") and name.endswith("_"))
        return not is_special and not inspect.isdatadescriptor(member)

    plain = {name: _undecorated(member) for name, member in vars(kind).items()}
    members = {name: member for name, member in plain.items() if is_written(name, member)}
    if dataclasses.is_dataclass(kind):
        members |= {field.name: (field.default, field.default_factory) for field in dataclasses.fields(kind)}
    if issubclass(kind, BaseModel):
        members |= {name: (field.default, field.default_factory) for name, field in kind.model_fields.items()}
    return members


def _undecorated(value: Any) -> object:
    match value:
        case staticmethod() | classmethod():
            return value.__func__
        case property():
            return (value.fget, value.fset) if value.fset else value.fget
        case cached_property():
            return value.func
    return value
