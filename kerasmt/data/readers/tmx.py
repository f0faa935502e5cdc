"""Translation memories in TMX 1.1 to 1.4b."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from kerasmt.data import languages
from kerasmt.data.files import open_file
from kerasmt.data.readers.reading import Pair, Reading
from kerasmt.errors import LanguageError, UserError

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the original document's formatting. Others, such as <hi>, hold text.
_CODES = {"bpt", "ept", "it", "ph", "ut"}


def read_tmx(reading: Reading) -> Iterator[Pair]:
    """The pairs of a TMX file. It is read twice, as any unit may bring a further language."""
    wanted = _choose_languages(reading)
    for unit in _elements(reading, "tu") if wanted else ():
        segments: dict[str, list[Any]] = {}
        for variant in unit.iterchildren("{*}tuv"):
            segments.setdefault(_language(variant), []).extend(variant.iterchildren("{*}seg"))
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
    for element in _elements(reading, "header", "tu"):
        declared = declared or element.get("srclang", "")
        found |= dict.fromkeys(map(_language, element.iterchildren("{*}tuv")))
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


def _elements(reading: Reading, *tags: str) -> Iterator[Any]:
    """The elements with these tags, each forgotten after its turn so that memory stays flat."""
    encoding = reading.options.encoding
    with open_file(reading.name) as stream:
        try:
            for _, element in etree.iterparse(
                stream,
                tag=[f"{{*}}{tag}" for tag in tags],
                # XML declares its own encoding, so the default must not override it.
                encoding=None if encoding == "utf-8" else encoding,
                # An external entity could pull in any file. It is an error instead.
                resolve_entities="internal",
                load_dtd=False,
                no_network=True,
                remove_comments=True,
                remove_pis=True,
            ):
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
        except (etree.XMLSyntaxError, LookupError) as error:
            raise UserError(
                f"{reading.name} cannot be read as TMX: {getattr(error, 'msg', error)}. It must "
                "be well-formed XML with no external entities; see also --encoding."
            ) from None


def _language(variant: Any) -> str:
    return languages.conventional(variant.get(_XML_LANG) or variant.get("lang") or "")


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
