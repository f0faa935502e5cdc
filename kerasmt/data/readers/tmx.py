"""Translation memories in TMX 1.1 to 1.4b."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from kerasmt.data import languages
from kerasmt.data.readers.reading import Pair, Reading
from kerasmt.data.readers.xml_elements import elements, language_of
from kerasmt.errors import LanguageError

# These hold the original document's formatting. Others, such as <hi>, hold text.
_CODES = {"bpt", "ept", "it", "ph", "ut"}


def read_tmx(reading: Reading) -> Iterator[Pair]:
    """The pairs of a TMX file. It is read twice, as any unit may bring a further language."""
    wanted = _choose_languages(reading)
    for unit in elements(reading, "TMX", "tu") if wanted else ():
        segments: dict[str, list[Any]] = {}
        for variant in unit.iterchildren("{*}tuv"):
            segments.setdefault(language_of(variant), []).extend(variant.iterchildren("{*}seg"))
        sides = [
            segments.get(best) or [one for name in varieties for one in segments.get(name, [])]
            for best, *varieties in wanted
        ]
        if not all(sides):
            reading.skip(f"units without both {wanted[0][0]} and {wanted[1][0]}", unit.sourceline)
            continue
        if len(sides[0]) + len(sides[1]) > 2:
            reading.skip("alternative translations in a unit", unit.sourceline)
        source, target = (_text(side[0], reading.options.strip_inline_codes) for side in sides)
        if pair := reading.pair(source, target, unit.sourceline):
            yield pair


def _choose_languages(reading: Reading) -> list[list[str]]:
    """The file's names for each side's language, the closest first; nothing if it is empty."""
    declared, found = "", dict[str, None]()
    for element in elements(reading, "TMX", "header", "tu"):
        declared = declared or element.get("srclang", "")
        found |= dict.fromkeys(map(language_of, element.iterchildren("{*}tuv")))
    names = [name for name in found if name]
    if not names:
        return []
    if reading.options.languages:
        source, target = languages.pick(reading.options.languages, names, reading.name)
    elif len(names) == 2:
        is_source = [languages.matches(declared, name) for name in names]
        exact = languages.subtags(declared) == languages.subtags(names[1])
        source, target = (1, 0) if exact or is_source == [False, True] else (0, 1)
    else:
        raise LanguageError(
            f"{reading.name} has these languages: {', '.join(names)}. "
            "A corpus needs two: give --languages SOURCE TARGET."
        )
    reading.languages = reading.options.languages or (names[source], names[target])
    sides = [[names[source]], [names[target]]]
    asked = reading.options.languages
    for side, own, other in zip(sides, asked, asked[::-1], strict=False):
        near = [name for name in names if languages.matches(own, name) and name not in side]
        side += [name for name in near if not languages.matches(other, name)]
    listed = (" or ".join(map(repr, side)) for side in sides)
    reading.notes.append("The source is {} and the target {}.".format(*listed))
    return sides


def _text(element: Any, strip_codes: bool) -> str:
    parts = [element.text or ""]
    for child in element:
        name = etree.QName(child).localname
        if name not in _CODES:
            parts.append(_text(child, strip_codes))
        elif not strip_codes:
            # A code with no content still marks a place, which its own markup keeps.
            attributes = "".join(f' {key}="{value}"' for key, value in child.items())
            parts.append(_text(child, False) or f"<{name}{attributes}/>")
        parts.append(child.tail or "")
    return "".join(parts)
