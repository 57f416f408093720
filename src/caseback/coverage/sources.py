"""A function's source, which is believed only if it compiles to the code that is running."""

import __future__

import ast
import inspect
import linecache
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import lru_cache
from types import CodeType, FunctionType
from weakref import WeakKeyDictionary

from caseback.coverage.bytecode import essence, nested

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_CHANGING = ("append", "extend", "insert", "add", "update", "setdefault", "pop", "clear", "remove", "sort")
# A file may be edited later, and a notebook's tools may replace a function's code.
_FOUND: WeakKeyDictionary[FunctionType, tuple[CodeType, str]] = WeakKeyDictionary()


def source_of(function: FunctionType) -> str | None:
    """Without `@caseback.claim`, whose arguments are in the plan. None if no text at hand is this code."""
    code = function.__code__
    if function in _FOUND and _FOUND[function][0] is code:
        return _FOUND[function][1]
    for _ in ("as it was last read", "as it is now"):
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        for node in _definitions(text, code):
            if _has_its_defaults(node, function):
                _FOUND[function] = code, _written(text, node, function)
                return _FOUND[function][1]
        linecache.checkcache(code.co_filename)
    return None


def changed_by(source: str) -> set[str]:
    """The names, dotted or not, whose values the source plainly changes, as it would a cache or a counter."""
    names: set[str] = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Global() | ast.Nonlocal():
                names.update(node.names)
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                names.add(ast.unparse(node.value).partition("[")[0])
            case ast.Attribute(ctx=ast.Store()):
                names |= {ast.unparse(node), ast.unparse(node.value)}
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _CHANGING:
                names.add(ast.unparse(owner).partition("[")[0])
    return names


def _definitions(text: str, running: CodeType) -> Iterator[_Definition]:
    """Those in `text` that compile to the `running` code, the nearest to its line first."""
    nodes, codes = _compiled(text, running.co_flags & __future__.annotations.compiler_flag)
    wanted = essence(running)
    same = [code for code in codes if code.co_name == running.co_name and essence(code) == wanted]
    for code in sorted(same, key=lambda code: abs(code.co_firstlineno - running.co_firstlineno)):
        # Of lambdas that are nested, the innermost is the last.
        yield from [node for node in nodes if _defines(node, code)][-1:]


@lru_cache(32)
def _compiled(text: str, flags: int) -> tuple[list[_Definition], list[CodeType]]:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        module = compile(tree, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        return [node for node in ast.walk(tree) if isinstance(node, _Definition)], list(nested(module))
    return [], []


def _defines(node: _Definition, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first = min(part.lineno for part in (node, *node.decorator_list))
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [span for span in code.co_positions() if None not in span and span[3]]
    is_inside = any(start <= (top, left) and (foot, right) <= end for top, foot, left, right in spans)
    return (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and is_inside


def _has_its_defaults(node: _Definition, function: FunctionType) -> bool:
    """Defaults are no part of the compiled code."""
    written = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    running = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return len(written) == len(running) and all(
        repr(default.value) == repr(value)
        for default, value in zip(written, running, strict=True)
        if isinstance(default, ast.Constant)
    )


def _written(text: str, node: _Definition, function: FunctionType) -> str:
    if isinstance(node, ast.Lambda):
        return ast.unparse(node)
    kept = [decorator for decorator in node.decorator_list if not _is_claim(decorator, function)]
    lines = text.split("\n")
    source = textwrap.dedent(
        "".join(f"{line}\n" for part in (*kept, node) for line in lines[part.lineno - 1 : part.end_lineno])
    )
    node = copy(node)
    node.decorator_list = kept
    with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        if ast.dump(ast.parse(source).body[0]) == ast.dump(node):
            return source
    return ast.unparse(node)  # It is indented, and has text of several lines.


def _is_claim(decorator: ast.expr, function: FunctionType) -> bool:
    called = ast.unparse(decorator.func) if isinstance(decorator, ast.Call) else ""
    known = function.__globals__.get(called)
    name = known.__name__ if inspect.isfunction(known) else called.rpartition(".")[2]
    return name == "claim"
