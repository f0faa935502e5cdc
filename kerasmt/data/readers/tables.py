"""Pairs from rows of cells, whichever format they came from."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from kerasmt.data.readers import label_columns
from kerasmt.data.readers.columns import (
    choose_columns,
    given_columns,
    holds_identifiers,
    holds_keys,
    looks_like_header,
    names_wanted_language,
)
from kerasmt.data.readers.reading import SAMPLE_ROWS, Pair, Reading
from kerasmt.errors import LanguageError, UserError

Row = tuple[int, list[Any]]

# How far down a header may stand, below a title and the like.
_HEADER_DEPTH = 10
_WORD = re.compile(r"[\w-]+", re.ASCII)


class _Layout(NamedTuple):
    source: int
    target: int
    width: int
    header: list[Any] | None


def table_pairs(rows: Iterator[Row], reading: Reading, separator: str = "") -> Iterator[Pair]:
    """The pairs in numbered rows.

    Where a `separator` split the rows, one too many or too few would put text into the wrong
    column, so a row of another width is a bad row.
    """
    rows = (row for row in rows if has_text(row[1]))
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        return
    if reading.sources_suffice and _is_one_column(sample, reading):
        reading.notes.append("Each line is read as a source alone.")
        yield from (Pair(" ".join(cell_texts(cells)), "", n) for n, cells in chain(sample, rows))
        return
    layout, body = _find_layout(sample, reading)
    source, target, width, header = layout
    for line, cells in chain(body, rows):
        if len(cells) != width and separator and not _fits(cells, layout, reading):
            reading.bad_row(line, _wrong_width(len(cells), width, separator))
        elif cells == header:
            reading.skip("repeats of the header", line)
        else:
            cells += [None] * (width - len(cells))
            if pair := reading.pair(cells[source], cells[target], line):
                yield pair


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells among the rows that have several."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return min(widths, key=lambda width: (-widths[width], width), default=1)


def _is_one_column(sample: list[Row], reading: Reading) -> bool:
    """Whether most rows have one cell. The others are then text that holds the separator."""
    return reading.corrected and 2 * sum(len(cells) == 1 for _, cells in sample) > len(sample)


def _find_layout(sample: list[Row], reading: Reading) -> tuple[_Layout, list[Row]]:
    """The table's layout, and the sample's rows below any header."""
    at = _find_header(sample, reading)
    if at is None:
        width = usual_width(sample)
        source, target = _unnamed_columns(sample, width, reading)
        reading.notes.append(
            f"No header; of {width} columns, column {source + 1} is the {reading.roles[0]} and "
            f"column {target + 1} the {reading.roles[1]}."
        )
        return _Layout(source, target, width, None), sample
    for line, _ in sample[:at]:
        reading.skip("rows above the header", line)
    line, header = sample[at]
    reading.notes.append(f"Line {line} is read as a header.")
    names, body = cell_texts(header), sample[at + 1 :]
    rows = [cell_texts(cells) for _, cells in body]
    values = [[row[i] for row in rows if any(row[i : i + 1])] for i in range(len(names))]
    return _Layout(*choose_columns(names, values, reading), len(names), header), body


def _find_header(sample: list[Row], reading: Reading) -> int | None:
    options = reading.options
    by_name = not all(column.isdecimal() for column in options.columns)
    if options.header is False:
        return None
    top = [cell_texts(cells) for _, cells in sample[:_HEADER_DEPTH]]
    full = next((at for at, cells in enumerate(top) if sum(map(bool, cells)) > 1), 0)
    at = next((at for at, cells in enumerate(top) if looks_like_header(cells, reading)), None)
    if options.header or by_name:
        return full if at is None else at
    if at is not None and at > full:
        raise UserError(
            f"{reading.name}, line {sample[at][0]}: this looks like a header, but there are rows "
            "above it. Give --header to skip them, or --no-header to read every row as a pair."
        )
    named = [cell for cell in top[full] if names_wanted_language(cell, reading)]
    if at is None and named and top[full][1:]:
        raise LanguageError(
            f"{reading.name}, line {sample[full][0]}: {named[0]!r} names one of --languages, but "
            f"the rest of the row is not recognised: {' | '.join(top[full]):.200}. Give --header "
            "with --columns SOURCE TARGET, or --no-header to read every row as a pair."
        )
    return at


def _unnamed_columns(sample: list[Row], width: int, reading: Reading) -> tuple[int, int]:
    if width == 1:
        raise UserError(
            f"{reading.name} has only one column. Give two aligned files, or one file with a tab "
            f"between {' and '.join(reading.roles)}. For another layout, see --corpus-format, "
            "--delimiter, --encoding."
        )
    if reading.options.columns:
        return given_columns((), width, reading)
    rows = [cell_texts(cells) for _, cells in sample if len(cells) >= width]
    if reading.labelled:
        return label_columns.unnamed_columns(rows, sample[0][0], reading)
    used = [index for index in range(width) if any(row[index] for row in rows)]
    source, target, *others = used if len(used) > 1 else (0, 1)
    keys = _key_columns(rows, used) if reading.corrected else []
    for index in (source, target) if others else ():
        if not _holds_sentences([row[index] for row in rows]) or index in keys:
            raise UserError(
                f"{reading.name} has {width} columns and no header that is recognised, and column "
                f"{index + 1} does not hold sentences. Give --columns SOURCE TARGET, by name or "
                f"by number from 1. It starts: {' | '.join(rows[0]):.200}"
            )
    return source, target


def _key_columns(rows: list[list[str]], used: list[int]) -> list[int]:
    """Those like `menu.open`, and one of single words if two others have phrases."""
    columns = {index: [row[index] for row in rows] for index in used}
    spaced = {index: sum(" " in cell for cell in cells) for index, cells in columns.items()}
    phrases = sum(2 * count > len(rows) for count in spaced.values())
    return [
        index
        for index, cells in columns.items()
        if holds_keys(cells) or (phrases > 1 and all(map(_WORD.fullmatch, cells)))
    ]


def _holds_sentences(column: list[str]) -> bool:
    """False for ids, scores and labels. The first cell may be a name that was not recognised."""
    cells = column[1:] or column
    labels = len(set(cells)) == 1 and len(cells) > 1 and cells[0].isalpha() and len(cells[0]) <= 3
    few_values = len(cells) >= 20 and len(set(cells)) <= 2
    return not (labels or few_values or holds_identifiers(cells))


def _fits(cells: list[str], layout: _Layout, reading: Reading) -> bool:
    """Whether a row of another width still leaves no doubt about its two sides."""
    if len(cells) > layout.width:
        return not has_text(cells[layout.width :])
    columns_known = layout.header is not None or bool(reading.options.columns)
    return columns_known and len(cells) > max(layout.source, layout.target)


def _wrong_width(found: int, width: int, separator: str) -> str:
    cause = f"its text may hold a {separator}" if found > width else "it may be a title, or split"
    return f"this row has {found} column{'s' * (found > 1)} where others have {width}; {cause}."


def has_text(cells: list[Any]) -> bool:
    return any(cell is not None and str(cell).strip() for cell in cells)


def cell_texts(cells: list[Any]) -> list[str]:
    """Each cell as text, without the space around it."""
    return ["" if cell is None else str(cell).strip() for cell in cells]
