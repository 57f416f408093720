"""Which source files a capture may run. A change to any of them makes the capture stale."""

import ast
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

from caseback.hashing import PACKAGE, digest_sources
from caseback.planning import catalogue
from caseback.studies.study import Study

# What is listed here only presents captures. All else counts, so that a new package cannot be forgotten.
_PRESENTING_PACKAGES = ("cli", "report", "charts")
_PRESENTING_MODULES = ("analyse.py", "figures.py", "notes.py", "preview.py")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


def study_code(name: str) -> list[str]:
    """Two digests: of the code that every capture may run, and of this study's own."""
    shared = set(_shared_files())
    return [digest_sources(shared), digest_sources(_own_files(catalogue.find(name), shared))]


def _shared_files() -> Iterator[Path]:
    studies = [plan.parent for plan in PACKAGE.glob("studies/*/plan.toml")]
    apart = {*studies, *(PACKAGE / name for name in _PRESENTING_PACKAGES)}
    return (file for file in PACKAGE.rglob("*.py") if apart.isdisjoint(file.parents))


def _own_files(study: Study, shared: set[Path]) -> set[Path]:
    """The study's capturing modules, and whatever they import from the code around them."""
    root = study.folder.parents[study.package.count(".")]
    presenting = {study.folder / name for name in _PRESENTING_MODULES}
    files = set(study.folder.rglob("*.py")) - presenting
    unread = [(root, file) for file in files]
    while unread:
        for module in _imported(*unread.pop()):
            top = module.partition(".")[0]
            if root.name in _LIBRARY_FOLDERS and top not in ("caseback", study.package.partition(".")[0]):
                continue  # An installed library is no part of the study.
            home = PACKAGE.parent if top == "caseback" else root
            found = set(_files_of(module, home)) - files - shared
            files |= found
            unread += [(home, file) for file in found]
    return files


def _imported(root: Path, file: Path) -> Iterator[str]:
    """The full name of all that `file` imports. The source is read and not run, so nothing is imported."""
    package = ".".join(file.parent.relative_to(root).parts)
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _files_of(module: str, root: Path) -> Iterator[Path]:
    """The files under `root` that run when `module` is imported: its own, and those of its packages."""
    path = root
    for part in module.split("."):
        path /= part
        yield from (file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file())
