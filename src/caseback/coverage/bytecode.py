"""What compiled code does and names. This is the code that runs, whatever its file now says."""

import dis
from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

# These differ with the layout, and between a module and a notebook's cell.
_PADDING = ("NOP", "EXTENDED_ARG", "PUSH_NULL", "RESUME", "NOT_TAKEN")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


class Use(NamedTuple):
    """A name that is read, and the attributes that are then taken, as in `utils.words.upper`."""

    name: str
    attributes: tuple[str, ...]
    is_global: bool


class Import(NamedTuple):
    """An import inside a function, which binds `name` to these `attributes` of what `__import__` returns."""

    name: str
    module: str
    level: int
    members: tuple[str, ...]
    attributes: tuple[str, ...]


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of each function, class and comprehension inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def essence(code: CodeType) -> list[object]:
    """Equal for code that does the same, wherever it stands in a file."""
    steps = _steps(code)
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> object:
        if step.opcode in dis.hasconst:
            return _constant(code.co_consts[step.arg or 0])
        return bisect_left(offsets, step.argval) if step.opcode in dis.hasjrel else repr(step.argval)

    names = ["LOAD_ATTR" if step.opname in _ATTRIBUTES else step.opname for step in steps]
    return [code.co_varnames, code.co_argcount, code.co_kwonlyargcount, names, list(map(argument, steps))]


def uses(code: CodeType) -> list[Use]:
    """Each name that is read, once, in order."""
    found = []
    for steps in map(_steps, nested(code)):
        for index, step in enumerate(steps):
            is_local = "LOAD_FAST" in step.opname or (step.opname[:4], step.opname[-5:]) == ("LOAD", "DEREF")
            if is_local or step.opname in _GLOBALS:
                # From Python 3.13, one step may name two variables.
                name = step.argval[-1] if isinstance(step.argval, tuple) else step.argval
                taken = takewhile(lambda later: later.opname in _ATTRIBUTES, steps[index + 1 :])
                found.append(Use(name, tuple(later.argval for later in taken), not is_local))
    return list(dict.fromkeys(found))


def imports(code: CodeType) -> Iterator[Import]:
    """Each name that an import statement binds."""
    for steps in map(_steps, nested(code)):
        for index in (index for index, step in enumerate(steps) if step.opname == "IMPORT_NAME"):
            level, members, module = (step.argval for step in steps[index - 2 : index + 1])
            taken: list[str] = []
            left = len(members or [module])
            for step in steps[index + 1 :]:
                if step.opname == "IMPORT_FROM":
                    taken.append(step.argval)
                elif step.opname.startswith("STORE_"):
                    name = step.argval[0] if isinstance(step.argval, tuple) else step.argval
                    yield Import(name, module, level, members or (), tuple(taken))
                    taken, left = [], left - 1
                    if not left:
                        break


def texts(code: CodeType) -> list[str]:
    """The text constants, in order, without the docstrings."""
    loaded = (step.argval for inner in nested(code) for step in _steps(inner) if step.opname == "LOAD_CONST")
    flat = (item for constant in loaded for item in (constant if type(constant) is tuple else [constant]))
    return [item for item in flat if isinstance(item, str)]


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in _PADDING]


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return essence(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
