"""Pairs of terms from a glossary in any supported format."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from kerasmt.config.data import ReadingConfig
from kerasmt.data.files import local_file, plain_name, snapshot
from kerasmt.data.glossaries.entries import Entry
from kerasmt.data.glossaries.tbx import read_tbx
from kerasmt.data.glossaries.term_tables import read_sheets, read_text_table
from kerasmt.data.readers import corpus_format, log_notes, read
from kerasmt.data.readers.reading import Reading
from kerasmt.errors import UserError

__all__ = ["Entry", "read_entries"]

_BREAKS = re.compile(r"[ \t\r\n]+")


@snapshot()
def read_entries(file: str, languages: Sequence[str] = ()) -> list[Entry]:
    """A glossary's entries, in its own order.

    `languages` pick the sides where the file names its own. The reader's choices, and what it
    skipped, are logged.
    """
    local_file(file)
    options = ReadingConfig(languages=tuple(languages), skip_bad_rows=True)
    reading = Reading((file,), options)
    try:
        entries = [Entry(_tidy(s), _tidy(t), status) for s, t, status in _entries(reading)]
    except UserError as error:
        raise UserError(f"{error} (A glossary has no reading options of its own.)") from None
    if not entries:
        advice = "Each needs its translation, or itself again if it is not to be translated."
        raise UserError(" ".join([f"{file} holds no terms.", *reading.warnings(), advice]))
    log_notes(reading)
    return entries


def _tidy(term: str) -> str:
    """A term on one line and in composed form, since it will be written into translations."""
    return unicodedata.normalize("NFC", _BREAKS.sub(" ", term))


def _entries(reading: Reading) -> Iterator[Entry]:
    if plain_name(reading.name).suffix in (".tbx", ".xml"):
        return read_tbx(reading)
    kind = corpus_format(reading.files, reading.options)
    if kind == "xlsx":
        return read_sheets(reading)
    if kind in ("tsv", "csv"):
        return read_text_table(reading)
    pairs = ((source.strip(), target.strip()) for source, target, _ in read(reading))
    return (Entry(*pair) for pair in pairs if all(pair))
