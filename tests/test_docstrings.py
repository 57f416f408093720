"""Every public function, class and method has a docstring."""

import ast
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src" / "caseback"
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def undocumented(scope, prefix=""):
    """Functions inside functions are private, and a setter or an overload shares its function's docstring."""
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, DEFINITIONS):
            yield from undocumented(node, prefix)
        elif not node.name.startswith("_"):
            decorators = [ast.unparse(decorator) for decorator in node.decorator_list]
            shared = any(decorator.endswith(("overload", ".setter")) for decorator in decorators)
            if not ast.get_docstring(node) and not shared:
                yield prefix + node.name
            if isinstance(node, ast.ClassDef):
                yield from undocumented(node, f"{prefix}{node.name}.")


def test_the_search_finds_what_is_undocumented():
    source = "class A:\n  def b(self):\n    def inner(): ...\n  def _c(self): ...\ndef d():\n  'Documented.'"
    assert list(undocumented(ast.parse(source))) == ["A", "A.b"]


def test_every_public_definition_has_a_docstring():
    files = sorted(SOURCE.rglob("*.py"))
    missing = [
        f"{file.relative_to(SOURCE)}: {name}"
        for file in files
        for name in undocumented(ast.parse(file.read_text(encoding="utf-8")))
    ]
    assert files and not missing, "\n".join(missing)
