"""The prompts of a capture, each with its own results: what stands behind a number."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.report import privacy, specs
from caseback.report.analysis import Outcome
from caseback.store.folder import Folder
from caseback.store.manifest import Manifest
from caseback.store.prompts import text_variables
from caseback.studies.study import Wording

MOST_SHOWN, LONGEST_SHOWN = 5000, 600  # rows and characters on the page; an export has them all
# A spreadsheet runs a cell that starts with one of these. Apostrophes too are guarded, so it can be undone.
FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r']")
_WIDEST = 128  # a longer axis is a state's width or a sequence, which no spreadsheet needs


@dataclass(frozen=True)
class Rows:
    """`frame` has `text` and a column for each single value; `more` has the ids and the short vectors."""

    capture: str
    dim: str
    frame: pd.DataFrame
    more: pd.DataFrame

    @property
    def name(self) -> str:
        """What the page and an export call this table."""
        return f"{self.capture}.{self.dim}.rows"

    def column_holding(self, subject: str | None) -> str | None:
        """The column, if any, that says which rows belong to a claim about one cycle or set."""
        return next((name for name in self.frame.columns[1:] if subject in set(self.frame[name])), None)

    def shown(self, headings: Mapping[str, str] | None = None, names: Iterable[str] = ()) -> dict[str, Any]:
        """For the page. `headings` renames columns, and an empty one hides its column.

        A cell that holds one of `names` is shown with spaces for its underscores. Any other may be a token.
        """
        named = [(headings or {}).get(name, name.replace("_", " ")) for name in self.frame.columns[1:]]
        held = {value for column in self._cells["results"] for value in column.get("words", column["values"])}
        return self._cells | {"headings": named, "names": sorted(held.intersection(names))}

    @cached_property
    def _cells(self) -> dict[str, Any]:
        """Few-shot prompts share all but their last line, so the two are kept apart."""
        frame = self.frame.head(MOST_SHOWN)
        parts = [text.rpartition("\n") for text in frame.text]
        table = {
            "examples": [_clipped(before + newline) for before, newline, _ in parts],
            "text": [_visible(_clipped(last)) for *_, last in parts],
        }
        results = {name: [cell(value) for value in frame[name].tolist()] for name in frame.columns[1:]}
        return {"total": len(self.frame), "prompts": specs.columns(table), "results": specs.columns(results)}


def rows_of(folder: Folder, manifest: Manifest, study: str, wording: Wording) -> list[Rows]:
    """A study's tables, without any text of the user's. Other roles get the model's prompts, and add none."""
    if study not in manifest.captures:
        return []
    capture = folder.read_capture(study, manifest.captures[study])
    return list(rows_in(study, privacy.shown_capture(manifest.plan.studies[study], capture, wording)))


def rows_in(capture: str, dataset: xr.Dataset) -> Iterator[Rows]:
    """One table for each `*_text` variable, as `prompt_variables` writes them."""
    for name, texts in text_variables(dataset).items():
        stem, dim = name.removesuffix("_text"), texts.dims[0]
        single, more = _along(dataset.drop_vars([name, "text"], errors="ignore"), dim)
        yield Rows(capture, stem, pd.DataFrame({"text": texts.values} | single), pd.DataFrame(more))


def further_rows(outcome: Outcome) -> dict[str, pd.DataFrame]:
    """For export: a table for each axis, such as pairs or trials, in the `rows` of a study's analysis."""
    if outcome.analysis is None:
        return {}
    listed = dict(outcome.analysis.rows)
    if isinstance(outcome.analysis.tables, Mapping):  # A plug-in may list them among its tables.
        listed |= outcome.analysis.tables.get("rows", {})
    frames = {}
    for dim, dataset in listed.items():
        single, more = _along(dataset, dim, most_axes=2)
        frames[f"{outcome.study.name}.{dim}.rows"] = pd.DataFrame(single | more)
    return frames


def _along(dataset: xr.Dataset, dim: Hashable, most_axes: int = 1) -> tuple[dict[str, Any], dict[str, Any]]:
    """Columns for the variables on `dim`: the single values, then the ids and each cell of short arrays."""
    single: dict[str, Any] = {}
    more: dict[str, Any] = {}
    for key, variable in dataset.variables.items():
        if dim not in variable.dims or key == dim:
            continue
        name, turned = str(key), variable.transpose(dim, ...)
        values, axes = turned.values, turned.dims[1:]
        if not axes:
            single[name] = values
        elif len(axes) == 1 and name.endswith("_ids"):
            more[name] = [" ".join(map(str, ids[ids >= 0])) for ids in values]
        elif len(axes) <= most_axes and max(values.shape[1:]) <= _WIDEST:
            cells = product(*([f"{axis}={at}" for at in dataset[axis].values] for axis in axes))
            for cell, place in zip(cells, np.ndindex(values.shape[1:]), strict=True):
                more[f"{name}[{', '.join(cell)}]"] = values[(slice(None), *place)]
    return single, more


def _clipped(text: str) -> str:
    shown = "\n".join(map(formats.printable, text[:LONGEST_SHOWN].split("\n")))
    return f"{shown}…" if len(text) > LONGEST_SHOWN else shown


def _visible(text: str) -> str:
    """Spaces show at either end, where they change the tokens and would otherwise be missed."""
    return formats.printable(re.sub(r"^\s+|\s+$|\n", lambda space: formats.token(space[0]), text))


def cell(value: Any) -> str:
    """Any single value, as a table shows it."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, str):
        return _visible(value)
    return formats.number(value) if pd.notna(value) and abs(value) != float("inf") else formats.NOTHING
