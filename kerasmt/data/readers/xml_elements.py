"""Reading an XML file of any size, one element at a time."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from kerasmt.data import languages
from kerasmt.data.files import open_file
from kerasmt.data.readers.reading import Reading
from kerasmt.errors import UserError

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def elements(reading: Reading, format_name: str, *tags: str) -> Iterator[Any]:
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
                f"{reading.name} cannot be read as {format_name}: {getattr(error, 'msg', error)}. "
                "It must be well-formed XML with no external entities; see also --encoding."
            ) from None


def language_of(element: Any) -> str:
    """The language that an element declares, or nothing."""
    return languages.conventional(element.get(_XML_LANG) or element.get("lang") or "")
