"""The finished translations in PO and XLIFF files, and in folders of them."""

from collections.abc import Iterable, Iterator
from pathlib import PurePath

from kerasmt.data import languages
from kerasmt.data.files import folder_files, open_file, plain_name
from kerasmt.data.readers.reading import Pair, Reading
from kerasmt.documents.document import Languages, Unit
from kerasmt.documents.formats import bilingual_format, open_document
from kerasmt.documents.locales import full_tag, language_tag, same_language
from kerasmt.errors import LanguageError


def read_localisation(reading: Reading) -> Iterator[Pair]:
    """The pairs of one direction. A folder is read twice, as any file may bring another."""
    files = folder_files(reading.name)
    alone = None if files else list(_units(reading.name, reading))
    found = {file: _directions(alone or _units(file, reading)) for file in files or reading.files}
    directions = list(dict.fromkeys(one for of_file in found.values() for one in of_file))
    backwards = _choose(directions, reading) if directions else {}
    chosen = [file for file in found if not files or backwards.keys() & found[file]]
    if files:
        reading.notes.append(
            f"Read {len(chosen):,} of its {len(files):,} PO and XLIFF files. "
            "Line numbers count within each."
        )
    for file in chosen:
        for source, target, line, state, direction in alone or _units(file, reading):
            if state != "finished":
                reading.skip(f"{state} entries", line)
            elif direction not in backwards:
                reading.skip("entries in other languages", line)
            else:
                sides = (target, source) if backwards[direction] else (source, target)
                if pair := reading.pair(*sides, line):
                    yield pair


read_po = read_xliff = read_folder = read_localisation


def _units(file: str, reading: Reading) -> Iterator[Unit]:
    """A file's units. Where it declares no target language, its path may name one."""
    options = reading.options
    kind = bilingual_format(plain_name(file).name)
    if file == reading.name and options.corpus_format:
        kind = "po" if options.corpus_format == "po" else "xliff"
    # These files declare their own encoding, so the default must not override it.
    encoding = None if options.encoding == "utf-8" else options.encoding
    with open_file(file) as stream:
        document = open_document(stream.read(), file, encoding=encoding, kind=kind)
    named = _named_language(file)
    for unit in document.units(options.strip_inline_codes):
        yield unit._replace(languages=(unit.languages[0], unit.languages[1] or named))


def _directions(units: Iterable[Unit]) -> list[Languages]:
    return list(dict.fromkeys(unit.languages for unit in units if unit.state == "finished"))


def _named_language(file: str) -> str:
    """The language in `de.po`, `messages.de.xlf` or `de/LC_MESSAGES/app.po`."""
    folder = PurePath(file).parent
    names = plain_name(file).name.split(".")[-2::-1]
    if folder.name == "LC_MESSAGES":
        names = [folder.parent.name]
    return next((language_tag(name) for name in names if languages.is_language(name)), "")


def _choose(directions: list[Languages], reading: Reading) -> dict[Languages, bool]:
    """The directions to read, and whether each runs against the wanted one."""
    # Messages are English by gettext's convention, so catalogues seldom say that they are.
    source, target = reading.options.languages or (directions[0][0] or "en", directions[0][1])
    wanted = [language_tag("-".join(languages.subtags(name))) for name in (source, target)]
    fits = {(one, True): _fit((one[0] or "en", one[1]), *wanted[::-1]) for one in directions}
    fits |= {(one, False): _fit(one, *wanted) for one in directions}
    best = max(fits.values())
    chosen = {one: backwards for (one, backwards), fit in fits.items() if fit == best}
    varieties = {full_tag(one[1]) for one, backwards in chosen.items() if not backwards}
    left_out = len(chosen) < len(directions) and not reading.options.languages
    if not best or len(varieties) > 1 or left_out:
        listed = (f"{one[0] or 'en'} to {one[1] or 'an unnamed language'}" for one in directions)
        raise LanguageError(
            f"{reading.name} has translations from {', '.join(dict.fromkeys(listed))}. "
            "Choose one of these with --languages SOURCE TARGET."
        )
    if target:
        reading.languages = (source, target)
        reading.notes.append(f"The source is {source!r} and the target {target!r}.")
    return chosen


def _fit(direction: Languages, source: str, target: str) -> int:
    """3 for the very target, 2 for a variety of it, 1 for want of a name, and 0 for others."""
    if not all(map(same_language, direction, (source, target))):
        return 0
    if not (direction[1] and target):
        return 1
    return 3 if full_tag(direction[1]) == full_tag(target) else 2
