"""Two text files, in which line N of one translates line N of the other."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest

from kerasmt.data import languages
from kerasmt.data.files import open_file, plain_name
from kerasmt.data.lines import cr_alone, not_text, read_lines
from kerasmt.data.readers.reading import Pair, Reading
from kerasmt.errors import LanguageError, UserError


def read_aligned(reading: Reading) -> Iterator[Pair]:
    """The pairs of two aligned files. Unequal files are refused when the shorter one ends."""
    _take_languages_from_names(reading)
    lines = zip_longest(*(_side(file, reading.options.encoding) for file in reading.files))
    for line, (source, target) in enumerate(lines, 1):
        if source is None or target is None:
            longer = line + sum(1 for _ in lines)
            counts = (line - 1, longer) if source is None else (longer, line - 1)
            raise UserError(
                f"{reading.files[0]} has {counts[0]} lines but {reading.files[1]} has {counts[1]}. "
                "Aligned files need the same number, blank lines included. Look for a line that "
                "is missing or split in two, and for blank lines at the end."
            )
        yield Pair(source, target, line)


def file_lines(file: str, encoding: str) -> Iterator[str]:
    """The lines of a text file."""
    with open_file(file) as stream:
        yield from read_lines(stream, file, encoding)


def file_text(file: str, encoding: str) -> str:
    """The whole of a text file, however long its lines are."""
    with open_file(file) as stream:
        content = stream.read()
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        raise not_text(file, content.count(b"\n", 0, error.start) + 1, encoding) from None


def named_languages(files: tuple[str, ...]) -> tuple[str, ...]:
    """The languages that two files' names end in, as in `train.en` and `train.de.txt`."""
    found = tuple(plain_name(file).name.removesuffix(".txt").rpartition(".")[2] for file in files)
    return found if len(set(found)) == 2 and all(map(languages.is_language, found)) else ()


def _side(file: str, encoding: str) -> Iterator[str]:
    lines = file_lines(file, encoding)
    first = list(islice(lines, 2))
    if len(first) == 1 and "\r" in first[0].strip():
        raise cr_alone(file)
    return chain(first, lines)


def _take_languages_from_names(reading: Reading) -> None:
    named, wanted = named_languages(reading.files), reading.options.languages
    if not wanted:
        reading.languages = named
    elif languages.opposite(wanted, named):
        raise LanguageError(
            f"--languages says {wanted[0]} to {wanted[1]}, but the files are named "
            f"{reading.files[0]} and {reading.files[1]}. Give the source's file first."
        )
