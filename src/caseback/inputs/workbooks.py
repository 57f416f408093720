"""Excel's xlsx files, read as their sheets show them."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.worksheet.cell_range import CellRange

from caseback.errors import CasebackError, first_line
from caseback.inputs import cells
from caseback.inputs.cells import Columns, Line, Row
from caseback.inputs.files import MEGABYTE, read_bytes

MOST_UNZIPPED_MEGABYTES = 100
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z0-9:]+)["']""")


def workbook(path: Path, layouts: Sequence[Columns]) -> Iterator[Row]:
    """The rows of every visible sheet that has the header."""
    data = io.BytesIO(read_bytes(path, cells.MOST_MEGABYTES))
    found, tried = False, []
    try:
        archive = zipfile.ZipFile(data)
        if sum(member.file_size for member in archive.infolist()) > MOST_UNZIPPED_MEGABYTES * MEGABYTE:
            raise CasebackError(f"{path} is over {MOST_UNZIPPED_MEGABYTES} MB unzipped. Give a part of it.")
        book = openpyxl.load_workbook(data, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            lines = _lines(archive, sheet, f"sheet {sheet.title}, " if len(sheets) > 1 else "")
            for line in islice(lines, cells.HEADER_WITHIN):
                if columns := cells.columns_among(line.cells, layouts):
                    found = True
                    yield from cells.under_header(path, line, lines, columns)
                    break
                tried.append(line.cells)
    except CasebackError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl share no narrower base.
        raise CasebackError(f"Cannot read {path}: {first_line(error)}. Save it again as .xlsx.") from error
    if not found:
        raise cells.no_header(path, tried, layouts[0])


def _lines(archive: zipfile.ZipFile, sheet: Any, prefix: str) -> Iterator[Line]:
    """A cell that is merged down a column is in each of its rows. The file holds it in the first alone."""
    sheet.reset_dimensions()  # Some programs record a size that is too small.
    # openpyxl gives the merged ranges only if it holds every cell of the sheet in memory.
    ranges = (CellRange(found.decode()) for found in _MERGED.findall(archive.read(sheet._worksheet_path)))
    last_rows = {(merged.min_row, merged.min_col): merged.max_row for merged in ranges}
    merged_until: dict[int, int] = {}  # by column, the last row of its latest merged cell
    merged_value: dict[int, object] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        values = dict(enumerate(map(_shown, row), 1))
        if any(values.values()):
            values |= {
                column: merged_value[column] for column, last in merged_until.items() if number <= last
            }
        for column, value in values.items():
            if (number, column) in last_rows:
                merged_until[column], merged_value[column] = last_rows[number, column], value
        width = max(values, default=0)
        yield Line(f"{prefix}row {number}", [values.get(column) for column in range(1, width + 1)])


def _shown(sheet_cell: Any) -> object:
    """A plain number is the text that shows it. A date, or 7 shown as 007, is left to be refused."""
    value = sheet_cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        as_typed = sheet_cell.number_format in ("General", "@")
        whole = sheet_cell.number_format == "0" and value % 1 == 0
        return f"{value:.15g}" if as_typed or whole else sheet_cell
    return value
