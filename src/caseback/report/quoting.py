"""Rendering a sentence so that each printed value remembers the variable that it came from."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined, Template, nodes

from caseback import formats

FILTERS = {
    name: getattr(formats, name)
    for name in ("number", "percent", "degrees", "probability", "interval", "counted", "token", "printable")
}
# Unicode reserves these three for a program's own use, so no text holds them.
_OPEN, _BETWEEN, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
_QUOTED = re.compile(f"{_OPEN}([^{_BETWEEN}]*){_BETWEEN}([^{_CLOSE}]*){_CLOSE}")
_TEXT = Environment(undefined=StrictUndefined)  # The page escapes the result.
_TEXT.filters.update(FILTERS, quoted=lambda value, path: f"{_OPEN}{path}{_BETWEEN}{value}{_CLOSE}")


class Piece(NamedTuple):
    """A stretch of a sentence. `variable`, such as "finding.depth", is what it prints; "" for plain words."""

    text: str
    variable: str = ""


def pieces(template: str, values: Mapping[str, Any]) -> list[Piece]:
    """The rendered template in order, with each run of white space as one space."""
    parts = _QUOTED.split(" ".join(_compiled(template).render(values).split()))
    found = [Piece(parts[0])]
    for variable, text, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        found += [Piece(text, variable), Piece(after)]
    return [piece for piece in found if piece.text]


def rendered(template: str, values: Mapping[str, Any]) -> str:
    """The rendered template as plain text."""
    return " ".join("".join(piece.text for piece in pieces(template, values)).split())


@cache
def _compiled(template: str) -> Template:
    tree = _TEXT.parse(template)
    for output in tree.find_all(nodes.Output):
        output.nodes = [_quoting(printed) for printed in output.nodes]
    tree.set_environment(_TEXT)
    return _TEXT.from_string(tree)


def _quoting(printed: nodes.Expr) -> nodes.Expr:
    if isinstance(printed, nodes.CondExpr):
        printed.expr1, printed.expr2 = _quoting(printed.expr1), printed.expr2 and _quoting(printed.expr2)
    elif isinstance(printed, nodes.Concat):
        printed.nodes = [_quoting(part) for part in printed.nodes]
    elif path := _variable(printed):
        return nodes.Filter(printed, "quoted", [nodes.Const(path)], [], None, None, lineno=printed.lineno)
    return printed


def _variable(printed: nodes.Node | None) -> str | None:
    """The dotted name that an expression prints, through any filters. None if it computes something."""
    if isinstance(printed, nodes.Filter):
        return _variable(printed.node)
    if isinstance(printed, nodes.Getattr):
        return (owner := _variable(printed.node)) and f"{owner}.{printed.attr}"
    return printed.name if isinstance(printed, nodes.Name) else None
