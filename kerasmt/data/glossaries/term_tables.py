"""Glossaries in TSV, CSV and xlsx.

People type these, so unlike a corpus they may have titles, headings between the rows, and a
comment on some rows only.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kerasmt.data import languages
from kerasmt.data.files import plain_name
from kerasmt.data.glossaries.entries import Entry, Status, as_specific_as
from kerasmt.data.readers.aligned import file_lines
from kerasmt.data.readers.columns import (
    column_meaning,
    column_side,
    holds_identifiers,
    looks_like_header,
    names_wanted_language,
)
from kerasmt.data.readers.delimited import csv_rows
from kerasmt.data.readers.reading import SAMPLE_ROWS, Reading
from kerasmt.data.readers.tables import Row, cell_texts, has_text
from kerasmt.data.readers.workbook import open_sheets
from kerasmt.errors import UserError

_HEADER_DEPTH = 20
_TERM = re.compile(r"(?i)\b(?:preferred )?(?:term[es]?|termes|término|begriff|benennung|word)\b")
_REMARK = re.compile(
    r"(?i)\b(?:definition|description|remarks?|examples?|category|subject|type|pos|part of speech"
    r"|gender|usage|status|notes?|comments?|context|kommentar|anmerkung|bemerkung|hinweis)\b"
)
_STATUS = re.compile(r"(?i)\b(?:status|usage|forbidden|deprecated)\b")
_UNTRANSLATED = re.compile(r"(?i)\W*(?:dnt|do not translate|don't translate|nicht übersetzen)\W*")
_KEY = re.compile(r"[A-Za-z\d]+(?:[._][A-Za-z\d]+)+")
_CAPTION_ENDS = (":", "language", "sprache")
_TICKS = {"x", "y", "yes", "true", "1", "ja"}


class _Layout(NamedTuple):
    source: int
    target: int
    header: list[str]
    """Empty if the table has none."""
    start: int
    """The index of the first row of terms."""


def read_text_table(reading: Reading) -> Iterator[Entry]:
    """The entries of a TSV or CSV file."""
    lines = list(file_lines(reading.name, reading.options.encoding))
    if plain_name(reading.name).suffix == ".csv" or not any("\t" in line for line in lines):
        rows, delimiter = csv_rows(reading)
        return _table_entries(_filled(rows), reading, delimiter)
    tabbed = replace(reading, options=reading.options.model_copy(update={"delimiter": "\t"}))
    # Spreadsheets quote the cells that hold a quote mark or a line break, and people do not.
    if all(map(_may_be_quoted, (cell for line in lines for cell in line.split("\t")))):
        return _table_entries(_filled(csv_rows(tabbed)[0]), reading)
    return _table_entries(_filled(enumerate((line.split("\t") for line in lines), 1)), reading)


def read_sheets(reading: Reading) -> Iterator[Entry]:
    """The entries on each visible sheet. If some sheets have a header, the others are notes."""
    with open_sheets(reading) as sheets:
        tables = {sheet.title: _filled(sheet.rows()) for sheet in sheets if sheet.visible}
    tables = {title: rows for title, rows in tables.items() if _full_rows(rows)}
    headed = [title for title, rows in tables.items() if _find_header(rows, reading) is not None]
    chosen, refusals = headed or list(tables), []
    for title in chosen:
        if len(sheets) > 1:
            reading.notes.append(f"Sheet {title!r}:")
        try:
            yield from _table_entries(tables[title], reading)
        except UserError as error:  # A workbook may have a sheet for each pair of languages.
            refusals.append(error)
            reading.doubts.append(f"Sheet {title!r} is not read. {error}")
    if refusals and len(refusals) == len(chosen):
        raise refusals[0]


def _may_be_quoted(cell: str) -> bool:
    """False for a cell that opens a quotation and goes on after closing it."""
    return not cell.startswith('"') or '"' not in cell[1:].replace('""', "")[:-1]


def _filled(rows: Iterable[Row]) -> list[Row]:
    return [(line, cells) for line, cells in rows if has_text(cells)]


def _full_rows(rows: Sequence[Row]) -> list[list[str]]:
    """The first rows that have several filled cells."""
    texts = (cell_texts(cells) for _, cells in rows[:SAMPLE_ROWS])
    return [cells for cells in texts if sum(map(bool, cells)) > 1]


def _table_entries(rows: list[Row], reading: Reading, delimiter: str = "") -> Iterator[Entry]:
    if not rows:
        return
    source, target, header, start = _find_layout(rows, reading)
    width = len(header) or min(map(len, _full_rows(rows)))
    marks = _mark_columns(header, (source, target), reading)
    for line, cells in rows[start:]:
        texts = cell_texts(cells) + [""] * max(width, target + 1, source + 1)
        if texts[: len(header)] == header != [] or texts[0].startswith("# "):
            continue
        later = cells[1 : max(source, target) + 1]
        if delimiter == "," and any(texts[width:]) and any(c.startswith(" ") for c in later):
            raise UserError(
                f"{reading.name}, line {line}: a term seems to hold a comma. Put it in quotes."
            )
        cells = cells + [None] * (len(texts) - len(cells))
        if pair := reading.pair(cells[source], cells[target], line):
            # A tick stands for its column's name, as in a column called "Forbidden".
            notes = [header[i] if texts[i].casefold() in _TICKS else texts[i] for i in marks]
            if entry := _entry(pair.source.strip(), pair.target.strip(), notes):
                yield entry
            else:
                reading.skip("rows without both a term and its translation", line)


def _entry(source: str, target: str, notes: list[str]) -> Entry | None:
    if any(map(_UNTRANSLATED.fullmatch, [target, *notes])):
        target = source
    return Entry(source, target, Status.among(notes)) if source and target else None


def _mark_columns(header: list[str], sides: tuple[int, int], reading: Reading) -> list[int]:
    """The columns that give the translation's status, or say not to translate."""
    found = []
    for index, name in enumerate(header):
        if index not in sides and (_STATUS.search(name) or _UNTRANSLATED.fullmatch(name)):
            whose = column_meaning(_STATUS.sub("", name), reading)
            # "Status (en)" is about the source, as is a status that comes again after the target.
            again = index < sides[1] and name in header[sides[1] :]
            if whose in ("", "target", _meaning(header[sides[1]], reading)) and not again:
                found.append(index)
    return [i for i in found if not any(header[i] == header[j] for j in found if j < i)]


def _find_layout(rows: list[Row], reading: Reading) -> _Layout:
    at = _find_header(rows, reading)
    if at is None:
        source, target = _unnamed_columns(_full_rows(rows), reading)
        reading.notes.append(
            f"No header; column {source + 1} is the source and column {target + 1} the target."
        )
        return _Layout(source, target, [], 0)
    for line, cells in rows[:at]:
        if _full_rows([(line, cells)]):
            reading.skip("rows above the header", line)
    header = cell_texts(rows[at][1])
    source, target = _named_columns(header, reading)
    reading.notes.append(f"The source is {header[source]!r} and the target {header[target]!r}.")
    return _Layout(source, target, header, at + 1)


def _find_header(rows: list[Row], reading: Reading) -> int | None:
    """The index of the first row that names columns, if there is one."""
    top = [cell_texts(cells) for _, cells in rows[: _HEADER_DEPTH + 1]]
    full = [at for at, cells in enumerate(top[:_HEADER_DEPTH]) if sum(map(bool, cells)) > 1]
    for at in full:
        # A cell that the rows beside it have too, such as a language's code, is no name.
        beside = top[max(0, at - 1) : at] + top[at + 1 : at + 2]
        cells = [c for i, c in enumerate(top[at]) if all(c not in row[i : i + 1] for row in beside)]
        names = [name for name in map(_usual_name, cells) if name != "note"]
        sides = {_meaning(cell, reading) for cell in cells} - {"", "extra", "text"}
        if len(sides) > 1 and looks_like_header(names, reading) and not _is_caption(cells):
            return at
    return full[0] if full and _is_partly_header(top[full[0]], reading) else None


def _is_partly_header(cells: list[str], reading: Reading) -> bool:
    """Whether a first row names one side only, as "Spanish, Bribri" and "Term, Definition" do."""
    names = [_usual_name(cell) for cell in cells if cell]
    if {"source language", "target language"} <= set(map(str.casefold, names)):
        return True
    unknown = any(not column_meaning(name, reading) for name in names)
    if unknown and any(names_wanted_language(name, reading) for name in names if name[2:]):
        return not _is_caption(cells)
    return set(names) == {"source", "note"} and bool(_TERM.fullmatch(next(filter(None, cells))))


def _is_caption(cells: list[str]) -> bool:
    """Whether a row is like "Source: | English", which describes the table below."""
    first, *rest = (cell.casefold().endswith(_CAPTION_ENDS) for cell in cells if cell)
    return first and not any(rest)


def _usual_name(cell: str) -> str:
    """A column's name as a corpus would have it: "Term (en)" is "(en)", and "Term" the source."""
    cell = cell.replace("_", " ")
    if _REMARK.search(cell):
        return "note"
    name = _TERM.sub("", cell).strip()
    # A region or a script in words, as in "German (Germany)", is not part of a code.
    language = name.partition("(")[0].strip()
    if len(language) > 3 and languages.is_language(language) and not languages.is_language(name):
        return language
    return "source" if cell and not name else name


def _meaning(cell: str, reading: Reading) -> str:
    return column_meaning(_usual_name(cell), reading)


def _named_columns(header: list[str], reading: Reading) -> tuple[int, int]:
    meanings = [_meaning(name, reading) for name in header]
    spoken = [m if m not in ("extra", "text", "source", "target") else "" for m in meanings]
    wanted = as_specific_as(reading.options.languages, spoken)
    sides = [column_side(_usual_name(name)) for name in header]
    count = sum(map(bool, spoken))
    if count > 1 and wanted:
        return languages.pick(wanted, spoken, reading.name)
    if count > 2:
        raise UserError(
            f"{reading.name} has these languages: {', '.join(filter(None, spoken))}. "
            "A glossary needs two: give --languages SOURCE TARGET."
        )
    for index, language in enumerate(spoken):
        if language and wanted:
            sides[index] = _side_of(language, wanted, reading)
    candidates = [i for i, name in enumerate(header) if name and meanings[i] != "extra"]
    named = [i for i in candidates if spoken[i] or sides[i]]
    # A language counts for most, and "Source" for more than "Source language".
    named.sort(key=lambda index: (not spoken[index], not meanings[index]))
    two = sorted((named if named[1:] else candidates)[:2])
    unclear = len(two) < 2 or (len(named) < 2 < len(candidates))
    if unclear or sides[two[0]] == sides[two[1]] != "":
        raise UserError(
            f"{reading.name} does not say which columns hold the terms and their translations. "
            "Name the two by their languages, or call them Source and Target."
        )
    first, second = two
    reverse = sides[first] == "target" or sides[second] == "source"
    return (second, first) if reverse else (first, second)


def _side_of(language: str, wanted: Sequence[str], reading: Reading) -> str:
    for side, one in zip(("source", "target"), wanted, strict=True):
        if languages.matches(one, language):
            return side
    raise UserError(
        f"{reading.name} has terms in {language}, but the model translates from {wanted[0]} to "
        f"{wanted[1]}. Give a glossary in those languages."
    )


def _unnamed_columns(rows: list[list[str]], reading: Reading) -> tuple[int, int]:
    """The first two columns, leaving out row numbers, ids, and labels such as "noun"."""
    if not rows:
        raise UserError(
            f"{reading.name} has only one column. Put a tab, comma or semicolon between each "
            "term and its translation, which is the term again if it is not to be translated."
        )
    columns = [[row[i] for row in rows if any(row[i : i + 1])] for i in range(max(map(len, rows)))]
    used = [index for index, cells in enumerate(columns) if cells]
    full = [index for index in used if 2 * len(columns[index]) > len(rows)]
    terms = [index for index in full if _holds_terms(columns[index])]
    source, target, *_ = terms if len(terms) > 1 else used
    return source, target


def _holds_terms(cells: list[str]) -> bool:
    """False for row numbers, ids such as T-1 or menu.open, and labels that keep coming again."""
    shapes = {re.sub(r"\d+", "0", cell) for cell in cells}
    numbered = shapes == {"0"} or (len(shapes) == 1 < len(cells) and holds_identifiers(cells))
    keys = len(cells) > 2 and all(map(_KEY.fullmatch, cells))
    return not (numbered or keys or 3 * len(set(cells)) < len(cells) > 5)
