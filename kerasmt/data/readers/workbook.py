"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from kerasmt.data.files import open_file
from kerasmt.data.readers.reading import SAMPLE_ROWS, Pair, Reading
from kerasmt.data.readers.tables import Row, table_pairs
from kerasmt.errors import UserError, import_extra


@dataclass(frozen=True, repr=False)
class _CellError:
    """A failed formula's result, such as #N/A, which must not pass for text."""

    code: str

    def __repr__(self) -> str:
        return self.code


def read_xlsx(reading: Reading) -> Iterator[Pair]:
    """The pairs on one sheet. A formula gives its last result, and a row's number is its line."""
    with open_sheets(reading.name) as sheets:
        rows = sheet_rows(_choose_sheet(sheets, reading))
        sample = list(islice(rows, SAMPLE_ROWS))
        # A row stops at its last filled cell, but the table's width is that of its widest.
        width = max((len(cells) for _, cells in sample), default=0)
        sample = [(line, cells + [None] * (width - len(cells))) for line, cells in sample]
        yield from table_pairs(chain(sample, rows), reading)


@contextmanager
def open_sheets(file: str) -> Iterator[list[Any]]:
    """A workbook's sheets. A failure to read them is a `UserError`."""
    openpyxl = import_extra("openpyxl", "xlsx", f"Reading {file}")
    with open_file(file) as stream:
        try:
            with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            yield book.worksheets
        except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
            raise UserError(
                f"{file} is not a sound xlsx workbook ({error}). Save it again as xlsx."
            ) from error


def _choose_sheet(sheets: list[Any], reading: Reading) -> Any:
    wanted = reading.options.sheet
    if wanted is not None:
        found = [sheet for sheet in sheets if sheet.title.casefold() == wanted.casefold()]
    else:
        found = [sheet for sheet in sheets if next(sheet_rows(sheet), None)] or sheets[:1]
        if len(found) > 1:
            found = [sheet for sheet in found if _could_hold_pairs(sheet)]
    if len(found) != 1:
        problem = "has several sheets" if wanted is None else f"has no sheet {wanted!r}"
        titles = ", ".join(sheet.title for sheet in sheets)
        raise UserError(f"{reading.name} {problem}. Give --sheet with one of: {titles}.")
    if len(sheets) > 1:
        reading.notes.append(f"Of {len(sheets)} sheets, only {found[0].title!r} is read.")
    return found[0]


def _could_hold_pairs(sheet: Any) -> bool:
    """False for a cover or a page of notes, with no two cells side by side."""
    rows = islice(sheet_rows(sheet), SAMPLE_ROWS)
    return any(sum(cell is not None for cell in cells) > 1 for _, cells in rows)


def sheet_rows(sheet: Any) -> Iterator[Row]:
    """The rows that hold anything, each up to its last filled cell."""
    from openpyxl.utils.escape import unescape

    def value(cell: Any) -> Any:
        if cell.data_type == "e":
            return _CellError(cell.value)
        return unescape(cell.value) if isinstance(cell.value, str) else cell.value

    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the sheet short.
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = [value(cell) for cell in row]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            yield line, cells
