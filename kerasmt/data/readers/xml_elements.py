"""Reading an XML file of any size, one element at a time."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from lxml import etree

from kerasmt.data import languages
from kerasmt.data.files import open_file
from kerasmt.data.readers.reading import Reading
from kerasmt.errors import UserError

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_HEAD_BYTES = 1 << 16
_DECLARES_WIDE = re.compile(r"(?i)<\?xml[^>]*(?:utf-?16|utf-?32|ucs|unicode)")
_WIDE_CODECS = {b"\xff\xfe": "utf-16-le", b"<\0": "utf-16-le"}
_WIDE_CODECS |= {b"\xfe\xff": "utf-16-be", b"\0<": "utf-16-be"}
_SUSPECT = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]|&#(?:x([\da-fA-F]{1,8})|(\d{1,8}));")
_CUT_REFERENCE = re.compile(r"&#?\w{0,9}\Z")
# A noncharacter, which XML allows, takes the place of each character that it forbids.
_STAND_IN, _STAND_IN_REFERENCE = "\ufdef", "&#xFDEF;"


def elements(reading: Reading, format_name: str, *tags: str) -> Iterator[Any]:
    """The elements with these tags, each forgotten after its turn so that memory stays flat.

    If bad rows are to be skipped, a character that XML forbids ends nothing: see `has_forbidden`.
    """
    with open_file(reading.name) as stream:
        head = stream.read(_HEAD_BYTES)
        chunks: Iterator[bytes] = chain([head], iter(lambda: stream.read(_HEAD_BYTES), b""))
        try:
            parser = etree.XMLPullParser(
                tag=[f"{{*}}{tag}" for tag in tags],
                encoding=_encoding(head, reading),
                # An external entity could pull in any file. It is an error instead.
                resolve_entities="internal",
                load_dtd=False,
                no_network=True,
                remove_comments=True,
                remove_pis=True,
            )
            for chunk in _marked(chunks, head) if reading.options.skip_bad_rows else chunks:
                parser.feed(chunk)
                yield from _finished(parser)
            parser.close()
            yield from _finished(parser)
        except (etree.XMLSyntaxError, LookupError, UnicodeError) as error:
            remedy = "It must be well-formed XML with no external entities; see also --encoding."
            if getattr(error, "code", None) == etree.ErrorTypes.ERR_INVALID_CHAR:
                remedy = "XML forbids control characters: mend it, or give --skip-bad-rows."
            raise UserError(
                f"{reading.name} cannot be read as {format_name}: "
                f"{getattr(error, 'msg', error)}. {remedy}"
            ) from None


def has_forbidden(text: str) -> bool:
    """Whether an element's text had a character that XML forbids."""
    return _STAND_IN in text or _STAND_IN_REFERENCE in text


def language_of(element: Any) -> str:
    """The language that an element declares, or nothing."""
    return languages.conventional(element.get(_XML_LANG) or element.get("lang") or "")


def _finished(parser: Any) -> Iterator[Any]:
    for _, element in parser.read_events():
        yield element
        element.clear()
        while element.getprevious() is not None:
            del element.getparent()[0]


def _encoding(head: bytes, reading: Reading) -> str | None:
    """The encoding that overrides the file's declaration, or None.

    UTF-8 is also the default, so it overrides only a declaration that the bytes belie, as they do
    after an editor has saved the file again.
    """
    if reading.options.encoding != "utf-8":
        return reading.options.encoding
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(head)
    is_utf8 = "\ufffd" not in text and "\0" not in text
    belied = is_utf8 and (not text.isascii() or _DECLARES_WIDE.match(text))
    return "utf-8" if belied and reading.corrected else None


def _marked(chunks: Iterator[bytes], head: bytes) -> Iterator[bytes]:
    """The chunks, with a stand-in for each forbidden character or reference to one."""
    # Latin-1 gives back the bytes of any encoding that spells ASCII as ASCII.
    codec = _WIDE_CODECS.get(head[:2], "latin-1")
    rest = ""
    for text in codecs.iterdecode(chunks, codec):
        text = rest + text
        cut = _CUT_REFERENCE.search(text, max(0, len(text) - 12))
        text, rest = (text[: cut.start()], cut[0]) if cut else (text, "")
        yield _SUSPECT.sub(_allowed, text).encode(codec)
    yield rest.encode(codec)


def _allowed(found: re.Match[str]) -> str:
    code = int(found[1], 16) if found[1] else int(found[2] or 0)
    legal = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF
    return found[0] if legal and code not in (0xFFFE, 0xFFFF) else _STAND_IN_REFERENCE
