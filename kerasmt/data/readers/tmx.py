"""Translation memories in TMX 1.1 to 1.4b."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from lxml import etree

from kerasmt.data import languages
from kerasmt.data.readers.reading import Pair, Reading
from kerasmt.data.readers.xml_elements import elements, has_forbidden, language_of
from kerasmt.errors import LanguageError

# These hold the original document's formatting. Others, such as <hi>, hold text.
_CODES = {"bpt", "ept", "it", "ph", "ut"}
_TEXT_HOLDERS = {"hi", "sub", "mrk"}
# Codes that part two words: breaks, blocks and spaces in HTML, Word and RTF, and unknown objects.
_BREAK = re.compile(
    r"""(?ix) </?(?:w:)?(?:br|hr|lb|cr|p|div|li|td|th|tr|h\d|tab|img|ph|x)\b
    | \\(?:[nrt]$|line|par\b|tab) | &(?:nbsp|\#160|\#10); | ^\s+$"""
)
# It stands for such a code once that is stripped. XML has no NUL of its own.
_GAP = "\0"
_PARTING = re.compile(r"(?<=[^\s\0(\[])\0++(?=[^\s.,;:!?)\]])")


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
        source, target = (_text(side[0], reading) for side in sides)
        if reading.options.skip_bad_rows and has_forbidden(source + target):
            reading.skip("units with a character that XML forbids", unit.sourceline)
        elif pair := reading.pair(source, target, unit.sourceline):
            yield pair


def _choose_languages(reading: Reading) -> list[list[str]]:
    """The file's names for each side's language, the closest first; nothing if it is empty."""
    default, found, stated = "", dict[str, None](), Counter[str]()
    for element in elements(reading, "TMX", "header", "tu"):
        default = default or element.get("srclang", "")
        if reading.corrected and etree.QName(element).localname == "tu":
            stated[element.get("srclang") or default] += 1
        found |= dict.fromkeys(map(language_of, element.iterchildren("{*}tuv")))
    names = [name for name in found if name]
    if not names:
        return []
    if reading.options.languages:
        source, target = languages.pick(reading.options.languages, names, reading.name)
    elif len(names) == 2:
        del stated["*all*"], stated[""]
        declared = max(stated, key=stated.__getitem__, default=default)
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


def _text(segment: Any, reading: Reading) -> str:
    text = "".join(_parts(segment, reading, reading.options.strip_inline_codes))
    return _PARTING.sub(" ", text).replace(_GAP, "") if _GAP in text else text


def _parts(element: Any, reading: Reading, strip_codes: bool) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        name = etree.QName(child).localname
        # Tools also put XLIFF's <g> and <x/>, or their own tags, into a segment.
        foreign = reading.corrected and name not in _CODES | _TEXT_HOLDERS
        attributes = "".join(f' {key}="{value}"' for key, value in child.items())
        content = "".join(_parts(child, reading, strip_codes and name not in _CODES))
        if name not in _CODES and not foreign:
            yield content
        elif not strip_codes:
            # A code with no content still marks a place, which its own markup keeps.
            wrapped = f"<{name}{attributes}>{content}</{name}>" if foreign else content
            yield wrapped if content else f"<{name}{attributes}/>"
        elif foreign and content:
            yield content
        elif reading.corrected and _BREAK.search(content or f"<{name}{attributes}/>"):
            yield _GAP
        yield child.tail or ""
