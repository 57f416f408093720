"""From a function to all of the user's code and data that it reaches. See docs/your-claim.md."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from caseback.claims.plan import Code
from caseback.coverage import bytecode
from caseback.coverage.files import READING, Files, may_be_path, names_data, shown
from caseback.coverage.origins import Origins
from caseback.coverage.sources import changed_by, source_of
from caseback.coverage.values import Hasher, closure_of, members_of
from caseback.hashing import digest_json, digest_python

# What these reach is decided while the code runs.
_DYNAMIC = {"eval", "exec", "globals", "__import__", "import_module", "getenv", "environ", "argv", "input"}
_DYNAMIC |= {"get_ipython", "modules", "run_path", "subprocess", "urlopen", "requests"}
_ABSENT = object()
# By the state in which a call left its own caches and counters, the data that the first such call found.
_FIRST_FOUND: dict[str, dict[str, str]] = {}


def covering(*functions: Callable) -> Code:
    """The source of these functions and of the user's helpers, with a hash of each value that they read."""
    return _as_first_found(_Walk(functions).code())


@contextmanager
def calling(function: Callable, afresh: bool) -> Iterator[None]:
    """Around a call, so that what it writes to its own caches and counters is not taken for a change.

    `afresh` empties its helpers' `functools` caches, which may hold the results of other code or data.
    """
    walk = _Walk([function])
    for empty in walk.hasher.caches if afresh else ():
        empty()
    try:
        yield
    finally:
        if walk.written:
            before, after = walk.code(), _Walk([function]).code()
            changed = {label for label, _ in before.data.items() ^ after.data.items()}
            if changed and changed <= walk.written and before.sources == after.sources:
                _FIRST_FOUND[_state(after)] = _as_first_found(before).data


def _as_first_found(code: Code) -> Code:
    return code.model_copy(update={"data": _FIRST_FOUND.get(_state(code), code.data)})


def _state(code: Code) -> str:
    return digest_json([list(map(digest_python, code.sources.values())), code.data])


class _Walk:
    """Everything is visited in the order in which the code names it, so that labels are repeatable."""

    def __init__(self, functions: Iterable[Callable]) -> None:
        roots = [root for function in functions if (root := _users_part(function))]
        self.origins = Origins(_home(roots[0]) if roots else {})
        file = self.origins.home.get("__file__")
        self.files = Files(Path(file).parent if file else None)
        self.hasher = Hasher(self.origins, self.files, self._cover)
        self.sources: dict[str, str] = {}
        self.data: dict[str, str] = {}
        self.gaps: list[str] = []
        self.written: set[str] = set()  # labels of the data that the code itself changes
        self._covered: dict[FunctionType | type, list[str]] = {}
        self._texts: list[str] = []  # that may name files
        self._readers: list[str] = []  # labels of the functions that seem to open files
        for root in roots:
            name = getattr(root, "__qualname__", type(root).__name__)
            self._bind(self.origins.label(_home(root), name), root)
        self._cover_files()

    def code(self) -> Code:
        return Code(sources=self.sources, data=self.data, uncovered=list(dict.fromkeys(self.gaps)))

    def _bind(self, label: str, value: object) -> str:
        """Note that `label` stands for `value`. Returns the label, numbered if another value has it."""
        hashed, gaps = self.hasher.hash(value)
        self.gaps += [f"“{label}” holds {gap}." for gap in gaps]
        self._texts += [value] if isinstance(value, str) and not may_be_path(value) else []
        if isinstance(value, ModuleType):
            is_itself = value.__name__ == label.rpartition(".")[2]
        else:
            is_itself = isinstance(value, FunctionType | type) and self._covered.get(value) == [label]
        return label if is_itself else _entered(self.data, label, hashed)

    def _cover(self, thing: FunctionType | type) -> object:
        """Its label, and any others that it takes to tell it from its namesakes."""
        if thing not in self._covered:
            self._covered[thing] = self._class(thing) if isinstance(thing, type) else self._function(thing)
        return self._covered[thing]

    def _class(self, kind: type) -> list[str]:
        space = vars(sys.modules[kind.__module__]) if kind.__module__ in sys.modules else {}
        label = self.origins.label(space or {"__name__": kind.__module__}, kind.__qualname__)
        self._covered[kind] = [label]
        members = members_of(kind, self.origins) | (
            {"bases": kind.__bases__} if kind.__bases__ != (object,) else {}
        )
        bound = {f"{label}.{name}": self._bind(f"{label}.{name}", value) for name, value in members.items()}
        return [label, *(numbered for plain, numbered in bound.items() if numbered != plain)]

    def _function(self, function: FunctionType) -> list[str]:
        code, source = function.__code__, source_of(function)
        label = self.origins.label(function.__globals__, code.co_qualname)
        if source is None:
            label = _entered(self.data, label, digest_json(bytecode.essence(code)))
            self.gaps.append(
                f"The source of “{label}” is not at hand, or was edited after it was loaded. "
                "Its compiled code is hashed, and cannot be shown."
            )
        else:
            label = _entered(self.sources, label, source)
        self._covered[function] = [label]
        changed, labels = changed_by(source or ""), [label]
        for name, full, value in self._reads(function, label):
            bound = full if value is _ABSENT else self._bind(full, value)
            labels += [bound] * (bound != full)
            if name in changed and not isinstance(value, ModuleType):
                self.written.add(bound)
                self.gaps.append(
                    f"“{bound}” is changed by the code itself, so earlier calls may leave a trace."
                )
        self._texts += bytecode.texts(code)
        if any(READING.fullmatch(name) for inner in bytecode.nested(code) for name in inner.co_names):
            self._readers.append(label)
        return labels

    def _reads(self, function: FunctionType, label: str) -> Iterator[tuple[str, str, object]]:
        """Each value that it can read from outside: its name in the source, its label, and itself."""
        code, space, closure = function.__code__, function.__globals__, closure_of(function)
        positional = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
        attributes = {name: value for name, value in vars(function).items() if not name.startswith("__")}
        for name, value in (defaults | (function.__kwdefaults__ or {}) | attributes).items():
            yield name, f"{label}.{name}", value
        outside = closure | dict(self._imported(function, label))
        for use in bytecode.uses(code):
            value = (space if use.is_global else outside).get(use.name, _ABSENT)
            if use.name in ("__file__", "__name__", "__class__") or (value is _ABSENT and not use.is_global):
                continue
            if value is _ABSENT or isinstance(value, ModuleType) or inspect.isroutine(value):
                self._note_dynamic(label, getattr(value, "__name__", use.name), *use.attributes[:1])
            yield from self._followed(use.name, self.origins.label(space, use.name), value, use.attributes)

    def _followed(
        self, name: str, label: str, value: object, attributes: tuple[str, ...]
    ) -> Iterator[tuple[str, str, object]]:
        """Through the user's modules, to the part of one that is used."""
        if not (isinstance(value, ModuleType) and attributes):
            yield name, label, value
            return
        attribute, space = attributes[0], vars(value)
        if self.origins.is_users(value):
            if label.rpartition(".")[2] != value.__name__.rpartition(".")[2]:  # an alias
                _entered(self.data, label, digest_json(self.origins.label(space, "")))
            member = getattr(value, attribute, _ABSENT) if attribute != "__file__" else _ABSENT
            member = value if attribute == "__dict__" else member
            yield from self._followed(
                f"{name}.{attribute}", self.origins.label(space, attribute), member, attributes[1:]
            )
            return
        yield name, label, value
        member = space.get(attribute)
        if isinstance(member, FunctionType) and self.origins.is_users(member):  # It was patched in.
            yield f"{name}.{attribute}", f"{label}.{attribute}", member

    def _imported(self, function: FunctionType, label: str) -> Iterator[tuple[str, object]]:
        """What it imports from the user's modules. A library is not loaded for this: the source names it."""
        for statement in bytecode.imports(function.__code__):
            try:
                if not (statement.level or self.origins.would_be_users(statement.module)):
                    self._note_dynamic(label, statement.module, *statement.attributes)
                    if statement.module in ("os", "sys", "importlib") and not statement.members:
                        yield statement.name, __import__(statement.module)
                    continue
                value = __import__(
                    statement.module, function.__globals__, {}, statement.members, statement.level
                )
                for attribute in statement.attributes:
                    value = getattr(value, attribute)
            except Exception:  # Importing runs the user's code.
                self.gaps.append(f"“{label}” imports “{statement.module}”, which cannot be loaded.")
            else:
                yield statement.name, value

    def _note_dynamic(self, label: str, *names: str) -> None:
        for name in filter(_DYNAMIC.__contains__, names):
            self.gaps.append(f"“{label}” uses {name}, and what that reaches is not known before it runs.")

    def _cover_files(self) -> None:
        texts = list(dict.fromkeys(self._texts))
        for text in texts:
            if text.strip("./\\"):
                self.files.folder(text)
        for text in filter(may_be_path, texts):
            try:
                hashes = self.files.content(text)
            except OSError:
                hashes = []
            if hashes:
                _entered(
                    self.data,
                    f"the file {shown(text)}",
                    hashes[0] if len(hashes) == 1 else digest_json(hashes),
                )
            elif names_data(text):
                self.gaps.append(f"The code names “{shown(text)}”, and no file of that name was found.")
        if not self.files.found_any:
            self.gaps += [
                f"“{label}” seems to load a file, and names none in full." for label in self._readers
            ]


def _entered(table: dict[str, str], label: str, entry: str) -> str:
    numbered, count = label, 1
    while table.setdefault(numbered, entry) != entry:
        count += 1
        numbered = f"{label} ({count})"
    return numbered


def _users_part(function: Any) -> Callable | None:
    """Caseback's own code is in no registration, so that a new release breaks none."""
    if isinstance(function, FunctionType) and function.__globals__.get("__name__", "").startswith(
        "caseback."
    ):
        return getattr(function, "__wrapped__", function if function.__closure__ else None)
    return function


def _home(function: Any) -> Mapping[str, Any]:
    inner = inspect.unwrap(function)
    if isinstance(inner, partial):
        return _home(inner.func)
    return getattr(inner if inspect.isroutine(inner) else type(inner).__call__, "__globals__", {})
