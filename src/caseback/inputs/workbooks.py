"""Excel's xlsx files, read as their sheets show them."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet.merge import MergeCell
from openpyxl.xml.functions import iterparse, localname

from caseback.errors import CasebackError, first_line
from caseback.inputs import cells
from caseback.inputs.cells import Columns, Line, Row
from caseback.inputs.files import MEGABYTE, read_bytes

MOST_UNZIPPED_MEGABYTES = 100


def workbook(path: Path, layouts: Sequence[Columns]) -> Iterator[Row]:
    """The rows of every visible sheet that has the header."""
    data = io.BytesIO(read_bytes(path, cells.MOST_MEGABYTES))
    found, tried = False, []
    try:
        # Read-only, or each cell of a merged range becomes an object, and there may be billions.
        reader = ExcelReader(data, read_only=True, data_only=True)
        if sum(member.file_size for member in reader.archive.infolist()) > MOST_UNZIPPED_MEGABYTES * MEGABYTE:
            raise CasebackError(f"{path} is over {MOST_UNZIPPED_MEGABYTES} MB unzipped. Give a part of it.")
        reader.read()
        sheets = [sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            prefix = f"sheet {sheet.title}, " if len(sheets) > 1 else ""
            lines, top = _lines(sheet, _merged(reader, sheet.title), prefix), []
            for line in islice(lines, cells.HEADER_WITHIN):
                if columns := cells.columns_among(line.cells, layouts):
                    found = True
                    yield from cells.under_header(path, line, lines, columns)
                    break
                top.append(line.cells)
            tried.append(top)
    except CasebackError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl share no narrower base.
        raise CasebackError(f"Cannot read {path}: {first_line(error)}. Save it again as .xlsx.") from error
    if not found:
        raise cells.no_header(path, tried, layouts)


def _merged(reader: ExcelReader, title: str) -> Iterator[MergeCell]:
    """A sheet's merged ranges, which a read-only sheet does not keep."""
    part = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == title)
    with reader.archive.open(part) as file:
        for _, element in iterparse(file):
            if localname(element) == "mergeCell":
                yield MergeCell.from_tree(element)
            element.clear()


def _lines(sheet: Any, ranges: Iterable[MergeCell], prefix: str) -> Iterator[Line]:
    """A cell that is merged down a column is in each of its rows. The file holds it in the first alone."""
    sheet.reset_dimensions()  # Some programs record a size that is too small.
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


def _shown(sheet_cell: ReadOnlyCell) -> object:
    """A plain number is the text that shows it. A date, or 7 shown as 007, is left to be refused."""
    value = sheet_cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        as_typed = sheet_cell.number_format in ("General", "@")
        whole = sheet_cell.number_format == "0" and value % 1 == 0
        return f"{value:.15g}" if as_typed or whole else sheet_cell
    return value
