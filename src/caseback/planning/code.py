"""The code that a study runs: what a registration covers, and what makes a capture or a record stale."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from caseback.claims.plan import Code
from caseback.coverage.walk import covering
from caseback.hashing import PACKAGE, digest, digest_json, digest_python, digest_sources
from caseback.studies.study import Study

# No capture runs these. All else counts, so that a new package cannot be forgotten.
_AFTER_CAPTURE = ("cli", "runs", "report", "planning", "charts", "claims", "migration")
_PRESENTING = ("figures.py", "notes.py", "preview.py", "exports.py")
_DECLARING = ("plan.toml", "stimuli.toml", "wording.toml", "example.toml", "section.html")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


def code_of(study: Study) -> Code:
    """All of a study's own that can change a verdict, beyond its plan."""
    if study.folder is None:
        return covering(study.capture, study.analyse)
    sources = _python_files(study, leaving=_PRESENTING)
    return Code(
        sources={name: file.read_text(encoding="utf-8-sig") for name, file in sources.items()},
        data=_data_files(study.folder),
    )


def capture_digest(study: Study) -> str:
    """Changes with any code that the study's captures may run."""
    return digest_json([_shared_digest(), *own_capture_code(study)])


def own_capture_code(study: Study) -> tuple[list[str], dict[str, str]]:
    """The digests of the study's own part of that code, and of its data."""
    if study.folder is None:
        code = covering(study.capture)
        sources, data = list(code.sources.values()), code.data
    else:
        files = _python_files(study, leaving=(*_PRESENTING, "analyse.py")).values()
        sources, data = [file.read_text(encoding="utf-8-sig") for file in files], _data_files(study.folder)
    return list(map(digest_python, sources)), data


def analysis_digest(study: Study) -> str:
    """Changes with any code or words that make the study's findings and its part of the page."""
    if study.folder is None:
        return digest_json([package_digest(), covering(study.analyse).model_dump()])
    declared = [file for name in _DECLARING if (file := study.folder / name).exists()]
    files = [*_python_files(study, leaving=()).values(), *declared]
    return digest_json([package_digest(), digest_sources(files), _data_files(study.folder)])


@cache
def package_digest() -> str:
    """Of all of Caseback, as this process loaded it."""
    kinds = (".py", ".html", ".css", ".js", ".toml", ".txt")
    return digest_sources(file for file in PACKAGE.rglob("*") if file.suffix in kinds)


@cache
def _shared_digest() -> str:
    return digest_json([digest_python(file.read_text(encoding="utf-8")) for file in sorted(_shared_files())])


@cache
def _shared_files() -> set[Path]:
    studies = [plan.parent for plan in PACKAGE.glob("studies/*/plan.toml")]
    apart = {*studies, *(PACKAGE / name for name in _AFTER_CAPTURE)}
    return {file for file in PACKAGE.rglob("*.py") if apart.isdisjoint(file.parents)}


def _data_files(folder: Path) -> dict[str, str]:
    files = {
        file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()
    }
    return {
        name: digest(file.read_bytes().replace(b"\r\n", b"\n"))
        for name, file in files.items()
        if name not in _DECLARING and file.suffix not in (".py", ".pyc", ".md") and "/." not in f"/{name}"
    }


def _python_files(study: Study, leaving: tuple[str, ...]) -> dict[str, Path]:
    """By name, the study's modules but for those that it is `leaving`, and all that they import nearby."""
    assert study.folder and study.package
    root = study.folder.parents[study.package.count(".")]
    files = set(study.folder.rglob("*.py")) - {study.folder / name for name in leaving}
    unread, seen = list(files), set[str]()
    while unread:
        file = unread.pop()
        for module in _imported(file.read_bytes(), ".".join(file.parent.relative_to(root).parts)):
            is_its_own = module.partition(".")[0] == study.package.partition(".")[0]
            # An installed library is no part of it.
            if module not in seen and (is_its_own or root.name not in _LIBRARY_FOLDERS):
                seen.add(module)
                found = set(_files_of(module, root)) - files - _shared_files()
                files |= found
                unread += found
    return {file.relative_to(root).as_posix(): file for file in sorted(files)}


@cache
def _imported(source: bytes, package: str) -> list[str]:
    """The full name of all that a module imports. Its source is read and not run, so nothing is imported."""
    names: list[str] = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return names


def _files_of(module: str, root: Path) -> Iterator[Path]:
    """The files under `root` that run when `module` is imported: its own, and those of its packages."""
    path = root
    for part in module.split("."):
        path /= part
        yield from (file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file())
