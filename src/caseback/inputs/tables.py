"""Named columns of text from CSV, TSV, xlsx, JSON and JSON Lines, as people save them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from caseback.errors import CasebackError
from caseback.inputs import objects
from caseback.inputs.cells import JSON_SUFFIXES, Columns, Row
from caseback.inputs.delimited import delimited
from caseback.inputs.workbooks import workbook


def read_table(path: Path, layouts: Sequence[Columns]) -> Iterator[Row]:
    """The file's rows, under the first of `layouts` whose columns it has. Refusals ask for the first."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".tab", ".txt"):
        return delimited(path, layouts)
    if suffix in (".xlsx", ".xlsm"):
        return workbook(path, layouts)
    if suffix in JSON_SUFFIXES:
        return objects.rows_of(path, objects.json_values(path), layouts)
    raise CasebackError(f"Cannot tell what {path} holds. Save it as .csv, .tsv, .xlsx, .jsonl or .json.")
