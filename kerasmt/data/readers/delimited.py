"""TSV, which has no quoting, and CSV, which has."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from kerasmt.data.lines import LONGEST_LINE, cr_alone
from kerasmt.data.readers.aligned import file_lines
from kerasmt.data.readers.columns import looks_like_header
from kerasmt.data.readers.reading import SAMPLE_ROWS, Pair, Reading
from kerasmt.data.readers.tables import Row, table_pairs, usual_width
from kerasmt.errors import UserError

_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab"}
# The csv module ends a row at a lone CR. A surrogate, which decoded text never has, stands in.
_HIDDEN_CR = "\ud800"
_LOOKS_QUOTED = (
    "Cells look quoted, but in TSV quote marks are text. If a spreadsheet added them, "
    "give --corpus-format csv."
)


def read_tsv(reading: Reading) -> Iterator[Pair]:
    """The pairs of a file with a tab, or `--delimiter`, between its cells. Quote marks are text."""
    sample, lines = _open(reading)
    delimiter = reading.options.delimiter or "\t"
    cells = [cell for line in sample for cell in line.split(delimiter) if cell]
    if len(cells) > 2 and all(cell[0] == cell[-1] == '"' for cell in cells):
        reading.doubts.append(_LOOKS_QUOTED)
    rows = _tsv_rows(lines, delimiter, reading)
    return table_pairs(rows, reading, _DELIMITERS.get(delimiter, delimiter))


def _tsv_rows(lines: Iterable[str], delimiter: str, reading: Reading) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        cells = line.split(delimiter)
        suspect = '""' in line and _LOOKS_QUOTED not in reading.doubts
        if suspect and any('""' in cell[1:-1] and cell[0] == cell[-1] == '"' for cell in cells):
            reading.doubts.append(_LOOKS_QUOTED)
        yield number, cells


def read_csv(reading: Reading) -> Iterator[Pair]:
    """The pairs of a CSV file, in which a quoted cell may hold delimiters and line breaks."""
    rows, delimiter = csv_rows(reading)
    return table_pairs(rows, reading, f"{_DELIMITERS.get(delimiter, delimiter)} outside quotes")


def csv_rows(reading: Reading) -> tuple[Iterator[Row], str]:
    """The rows of a CSV file, and their delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    sample, lines = _open(reading)
    delimiter = reading.options.delimiter
    if sample and len(sample[0]) == 5 and sample[0].lower().startswith("sep="):  # Excel's hint.
        delimiter = delimiter or sample[0][-1]
        lines, sample = chain([""], islice(lines, 1, None)), sample[1:]
    delimiter = delimiter or _find_delimiter(sample, reading)
    later_cells = [cell for _, row in _loose_rows(sample, delimiter, reading) for cell in row[1:]]
    # Typed files often have a space after each delimiter, which is then no part of the text.
    spaced = 2 * sum(cell.startswith(" ") for cell in later_cells) > len(later_cells)
    return _rows(lines, delimiter, spaced, reading), delimiter


def _open(reading: Reading) -> tuple[list[str], Iterator[str]]:
    """A file's first lines, and all of its lines."""
    lines = file_lines(reading.name, reading.options.encoding)
    sample = list(islice(lines, SAMPLE_ROWS))
    if len(sample) == 1:
        parts = sample[0].split("\r")
        marks = reading.options.delimiter or _DELIMITERS
        if any(sum(mark in part for part in parts) > 1 for mark in marks):
            raise cr_alone(reading.name)
    return sample, chain(sample, lines)


def _rows(lines: Iterable[str], delimiter: str, spaced: bool, reading: Reading) -> Iterator[Row]:
    reader = _reader(lines, delimiter, reading, skipinitialspace=spaced, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.replace(_HIDDEN_CR, "\r") for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        # Where the next row starts is now unknown, so this cannot be skipped as a bad row.
        raise UserError(
            f"{reading.name}, line {line}: a quote mark opens a cell that does not end properly "
            f'({error}). In CSV, write a quote mark as "" inside a quoted cell. If this file '
            'writes it as \\", give --backslash-escapes.'
        ) from None


def _reader(lines: Iterable[str], delimiter: str, reading: Reading, **dialect: Any) -> Any:
    lines = (line.replace("\r", _HIDDEN_CR) + "\n" for line in lines)
    if reading.options.backslash_escapes:
        # The csv module drops every backslash, so one that escapes nothing is doubled first.
        backslash = re.compile(rf'(\\["\\{re.escape(delimiter)}])|\\')
        lines = (backslash.sub(lambda found: found[1] or "\\\\", line) for line in lines)
        dialect["escapechar"] = "\\"
    return csv.reader(lines, delimiter=delimiter, **dialect)


def _loose_rows(sample: list[str], delimiter: str, reading: Reading) -> list[Row]:
    """The sample's rows, read so that a wrong delimiter raises nothing."""
    try:
        rows = list(_reader(sample, delimiter, reading))
    except csv.Error:
        return []
    return [row for row in enumerate(rows) if "".join(row[1]).strip()]


def _find_delimiter(sample: list[str], reading: Reading) -> str:
    """The delimiter that gives a header, or else the most even table. A tie is refused."""

    def merit(delimiter: str) -> tuple[bool, float]:
        rows = _loose_rows(sample, delimiter, reading)
        width = usual_width(rows)
        if width == 1:
            return False, 0
        even = [cells for _, cells in rows if len(cells) == width]
        header = any(looks_like_header(cells, reading) for _, cells in rows[:10] if cells[1:])
        # In prose a space follows a comma or semicolon.
        prose = sum(all(cell.startswith(" ") for cell in cells[1:]) for cells in even)
        return header, (len(even) - prose / 2) / len(rows)

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS}
    best, second, _ = sorted(merits, key=merits.__getitem__, reverse=True)
    if merits[best] == merits[second] and merits[best][1]:
        raise UserError(
            f"{reading.name} could be split at each {_DELIMITERS[best]} or at each "
            f"{_DELIMITERS[second]}. Say which with --delimiter."
        )
    return best
