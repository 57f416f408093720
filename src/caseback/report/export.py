"""Figures as SVG, PNG or PDF files, findings and per-prompt rows as CSV, and the studies' own files."""

import base64
import csv
import io
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
import vl_convert

from caseback.claims.findings import Finding
from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs import arguments
from caseback.inputs.writing import write_atomically
from caseback.report import controls, specs
from caseback.report.chapter import StoredFile
from caseback.report.report import Report
from caseback.report.rows import FORMULA
from caseback.report.saved import Run
from caseback.report.specs import Spec
from caseback.report.titles import titled
from caseback.studies.exports import File

Item: TypeAlias = Spec | pd.DataFrame | File
_DRAWERS: dict[str, Callable[..., Any]] = {
    "svg": lambda spec, **options: vl_convert.vegalite_to_svg(spec, **options).encode(),
    "png": partial(vl_convert.vegalite_to_png, scale=3),
    "pdf": vl_convert.vegalite_to_pdf,
}


class Exportable(NamedTuple):
    """A figure or table, with its formats and its controls as lists in words."""

    name: str
    formats: str
    controls: str


def export(
    run: Run | str | os.PathLike,
    out: str | os.PathLike,
    names: Iterable[str] | str = (),
    *,
    format: str | None = None,
    choose: Mapping[str, Any] | None = None,
    titles: bool = True,
) -> list[Path]:
    """Write figures and tables (by default, all) to the folder `out`, or one of them to the file `out`.

    `names` are figures, "findings", tables of rows, a study's own files, or studies. `format` is "svg",
    "png" or "pdf", and a file's own suffix decides it. `choose` sets menus and sliders, as in
    {"depth": 3}. A figure is headed by its model, name, settings and caption, unless `titles` is False.
    """
    out, names = arguments.path(out, "out"), arguments.names(() if names is None else names, "names")
    if not isinstance(format, str | None):
        raise arguments.wrong("format", format, '"svg", "png" or "pdf"')
    if not isinstance(choose, Mapping | None):
        raise arguments.wrong("choose", choose, 'a dict, such as {"depth": 3}')
    suffix = out.suffix.lower().removeprefix(".")
    drawing = format.lower() if format else suffix if suffix in _DRAWERS else "svg"
    if drawing not in _DRAWERS:
        raise CasebackError(f"Figures are written as svg, png or pdf, not {format!r}. Tables are always CSV.")
    items, report = _selected(run if isinstance(run, Run) else Run(run), names)
    figures = {name: item for name, item in items.items() if isinstance(item, dict)}
    files = {name: item for name, item in items.items() if isinstance(item, File)}
    controls.choose(
        list(figures.values()), choose or {}, [key for file in files.values() for key in file.controls]
    )
    items |= {name: _as_chosen(file, choose or {}) for name, file in files.items()}
    if arguments.switch(titles, "titles"):
        items |= {name: titled(report, name, spec) for name, spec in figures.items()}
    kinds = {name: _kind(item, drawing) for name, item in items.items()}
    is_file = suffix in (*_DRAWERS, "csv", *kinds.values())
    if not is_file and suffix in ("jpg", "jpeg", "eps", "html", "json", "xlsx", "tsv") and not out.is_dir():
        raise CasebackError(
            f"Caseback does not export {out.suffix} files of figures or tables. Use .svg, .png, .pdf or .csv."
        )
    if is_file and len(items) > 1:
        raise CasebackError(
            f"{out} is one file, and {len(items)} things were asked for. Name one, or give a folder."
        )
    if is_file and set(kinds.values()) != {suffix}:
        ((name, kind),) = kinds.items()
        raise CasebackError(f"{name} would be written as {kind.upper()}, so end the file's name in .{kind}.")
    paths = (
        [out]
        if is_file
        else [out / f"{stem}.{kind}" for stem, kind in zip(_stems(items), kinds.values(), strict=True)]
    )
    for path, item in zip(paths, items.values(), strict=True):
        write_atomically(path, _content(item, drawing))
    return paths


def listing(run: Run, names: Iterable[str]) -> list[Exportable]:
    """What can be exported under these `names`, or under any if there are none."""
    return [
        Exportable(
            name, ", ".join(_DRAWERS), ", ".join(control.name for control in controls.controls_of(item))
        )
        if isinstance(item, dict)
        else Exportable(name, _kind(item), ", ".join(item.controls) if isinstance(item, File) else "")
        for name, item in _selected(run, names)[0].items()
    ]


def as_csv(frame: pd.DataFrame) -> bytes:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    text = io.StringIO()
    cells = frame.astype(object).where(frame.notna(), None).values.tolist()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        map(_inert, row) for row in [list(frame), *cells]
    )
    return text.getvalue().encode("utf-8-sig")


def _kind(item: Item, drawing: str = "svg") -> str:
    if isinstance(item, File):
        return item.suffix
    return drawing if isinstance(item, dict) else "csv"


def _content(item: Item, drawing: str) -> bytes | Iterable[bytes]:
    if isinstance(item, File):
        return item.content()
    return _drawn(item, drawing) if isinstance(item, dict) else as_csv(item)


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _selected(run: Run, names: Iterable[str]) -> tuple[dict[str, Item], Report]:
    """What the `names` stand for, and the report that they are from."""
    report, names = run.parts(), list(names)
    items: dict[str, Item] = {"findings": _findings(report)}
    items |= {rows.name: rows.frame.join(rows.more) for rows in report.rows}
    for study, chapter in report.chapters.items():
        items |= {name: table.frame() for name, table in chapter.tables.items()}
        items |= {name: _file(run, study, name, stored) for name, stored in chapter.files.items()}
        if chapter.fault:
            warnings.warn(
                f"{study}: {chapter.fault} Its figures may be missing.", CasebackWarning, stacklevel=3
            )
    items |= {rows.name: rows.frame for rows in report.items.values()}
    items |= {name: specs.unpacked(spec) for name, spec in report.figures.items()}
    refusals = {name: item.refusal for name, item in items.items() if isinstance(item, File) and item.refusal}
    chosen: list[str] = []
    for name in names:
        found = [name] if name in items else [id for id in items if id.startswith(f"{name}.")]
        if not found:
            near = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, items, 1))
            raise CasebackError(f"This run has no {name!r} to export.{near} Leave out --out for a list.")
        if refusals.keys() >= set(found):
            raise CasebackError(refusals[found[0]])
        chosen += found
    for refusal in dict.fromkeys(refusals[name] for name in chosen or items if name in refusals):
        warnings.warn(refusal, CasebackWarning, stacklevel=3)
    return {name: items[name] for name in chosen or items if name not in refusals}, report


def _file(run: Run, study: str, name: str, stored: StoredFile) -> File:
    """The record has it as it is by default. To make it anew takes the study's code."""

    def remade() -> File | None:
        found = (outcome for outcome in run.outcomes if outcome.study.name == study)
        return next((one.study.exports(one.analysis)[name] for one in found if one.analysis), None)

    def content(**choices: Any) -> bytes | Iterable[bytes]:
        if not choices:
            return base64.b64decode(stored.content or "")
        if file := remade():
            return file.content(**choices)
        raise CasebackError(f"The run's record has {name} at one setting. Install the code that made it.")

    if stored.content is not None or stored.refusal:
        return File(stored.suffix, content, stored.refusal, stored.controls)
    return remade() or File(
        stored.suffix, bytes, f"{name} is too large for the run's record. Install the code that made it."
    )


def _as_chosen(file: File, choices: Mapping[str, Any]) -> File:
    return replace(
        file, content=partial(file.content, **{key: choices[key] for key in file.controls if key in choices})
    )


def _findings(report: Report) -> pd.DataFrame:
    manifest = report.manifest

    def row(finding: Finding) -> dict[str, Any]:
        claim = report.claims[finding.id]
        first = next(iter(claim.criteria.values()))
        low, high = finding.interval or (None, None)
        refuting = finding.refuting(claim) if finding.verdict == "refuted" else []
        return {
            "model": manifest.model.title,
            **finding.model_dump(include={"id", "study", "verdict", "registered", "evidence"}),
            "statement": claim.statement,
            "statistic": first.statistic,
            "requirement": first.requirement,
            "estimate": finding.estimate,
            "low": low,
            "high": high,
            **finding.model_dump(include={"null", "p", "q", "n", "depth", "reason"}),
            **finding.model_dump(include={"rule", "twin", "needed", "caveat"}),
            "captures": " ".join(f"{name}:{manifest.captures[name].sha256}" for name in finding.captures),
            "refuted_by": "; ".join(claim.criteria[name].statistic for name in refuting),
        }

    return pd.DataFrame([row(finding) for finding in report.results.findings], dtype=object)


def _stems(names: Iterable[str]) -> list[str]:
    """File names that stay in their folder and apart from each other, whatever a user called a set."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w.-]", "_", name)[:60]
        while stem.casefold() in stems:
            stem += "_"
        stems[stem.casefold()] = stem
    return list(stems.values())


def _drawn(spec: Spec, kind: str) -> bytes:
    """On white, since black text on a clear ground is lost in a dark viewer."""
    return _DRAWERS[kind](spec | {"background": "white"}, allowed_base_urls=[])
