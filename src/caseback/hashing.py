"""SHA-256 of bytes, of JSON values and of source files."""

import ast
import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent


def digest(data: bytes) -> str:
    """In hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def digest_json(value: Any) -> str:
    """The order of keys counts, as it does in a plan."""
    return digest(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).encode())


def digest_sources(files: Iterable[Path]) -> str:
    """A version that nobody can forget to raise. Read as text, so that line endings do not count."""
    return digest_json([file.read_text(encoding="utf-8") for file in sorted(files)])


@cache
def digest_python(source: str) -> str:
    """Of what Python `source` does, so that comments, docstrings and layout do not count."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return digest_json(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return digest_json(ast.dump(tree))
