"""Termbases in TBX 2 (2008) and TBX 3 (2019), in either of the latter's two styles."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kerasmt.data import languages
from kerasmt.data.glossaries.entries import Entry, Status, as_specific_as
from kerasmt.data.readers.reading import Reading
from kerasmt.data.readers.xml_elements import elements, language_of
from kerasmt.errors import UserError

_CONCEPTS = ("termEntry", "conceptEntry")
_STATUSES = {"administrativestatus", "normativeauthorization", "usagestatus", "termstatus"}
_STATUSES |= {"status", "usage"}


class _Concept(NamedTuple):
    line: int
    terms: dict[str, list[tuple[str, Status]]]
    """By language."""
    translatable: bool


def read_tbx(reading: Reading) -> Iterator[Entry]:
    """Each source term of a concept, with each of its target terms.

    A deprecated source term counts too, since texts still use it.
    """
    declared, concepts = "", []
    for element in elements(reading, "TBX", *_CONCEPTS):
        declared = declared or language_of(element.getroottree().getroot())
        concepts.append(_concept(element))
    names = list(dict.fromkeys(name for concept in concepts for name in concept.terms))
    if not names:
        return
    source, target = _choose_languages(names, declared, reading)
    reading.notes.append(f"The source is {source[0]!r} and the target {target[0]!r}.")
    for line, terms, translatable in concepts:
        sources, targets = (
            next((terms[name] for name in side if terms.get(name)), []) for side in (source, target)
        )
        if sources and not translatable:
            yield from (Entry(term, term) for term, _ in sources)
        elif sources and targets:
            yield from (Entry(term, *other) for term, _ in sources for other in targets)
        else:
            reading.skip(f"concepts without both {source[0]} and {target[0]}", line)


def _concept(element: Any) -> _Concept:
    terms: dict[str, list[tuple[str, Status]]] = {}
    for section in element.iterchildren("{*}langSet", "{*}langSec"):
        found = terms.setdefault(language_of(section), [])
        for term in section.iter("{*}term"):
            if text := " ".join("".join(term.itertext()).split()):
                notes = [value for kind, value in _notes(term.getparent()) if kind in _STATUSES]
                found.append((text, Status.among(notes)))
    return _Concept(element.sourceline, terms, ("translation needed", "no") not in _notes(element))


def _notes(element: Any) -> Iterator[tuple[str, str]]:
    """The data categories below an element, whether a `type` or the tag itself names them."""
    for note in element.iterdescendants("*"):
        kind = note.get("type") or note.tag.rpartition("}")[2]
        yield kind.casefold(), (note.text or "").strip().casefold()


def _choose_languages(names: list[str], declared: str, reading: Reading) -> list[list[str]]:
    """The file's names for each side's language, the closest first."""
    if reading.options.languages:
        wanted = as_specific_as(reading.options.languages, names)
        chosen = [names[index] for index in languages.pick(wanted, names, reading.name)]
        rest = [name for name in names if name not in chosen]
        return [
            [best, *(name for name in rest if languages.matches(own, name))]
            for own, best in zip(wanted, chosen, strict=True)
        ]
    if len(names) != 2:
        raise UserError(
            f"{reading.name} has these languages: {', '.join(names)}. "
            "A glossary needs two: give --languages SOURCE TARGET."
        )
    return [[name] for name in sorted(names, key=lambda n: not languages.matches(declared, n))]
