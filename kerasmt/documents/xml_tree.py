"""Parse XML with expat, which tells the offset of each tag. lxml tells only its line."""

import re
from itertools import groupby
from xml.parsers import expat

from kerasmt.documents.elements import Element, check_depth, opening_tag
from kerasmt.documents.file_text import FileText
from kerasmt.errors import UserError

_DECLARATION = re.compile(rb"""\s*<\?xml[^>]{0,99}?encoding\s*=\s*["']([\w.:-]+)""")
_XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace "


def declared_encoding(content: bytes) -> str | None:
    """The encoding that an XML file's first bytes declare."""
    if content[:2] in (b"<\0", b"\0<"):
        return "utf-16-le" if content[0] else "utf-16-be"
    declared = _DECLARATION.match(content)
    name = declared[1].decode() if declared else None
    # A declaration that can be read as ASCII is not in UTF-16, as .NET programs often claim.
    return None if name and name.lower().startswith("utf-16") else name


def parse_xml(file: FileText) -> Element:
    """The root element. Names in its namespace are bare, and others are `NAMESPACE NAME`.

    Nothing is fetched. A reference to an entity of the file's own is kept as markup, not expanded.
    """
    try:
        return _TreeBuilder(file).build()
    except expat.ExpatError as error:
        raise UserError(
            f"{file.name}, line {error.lineno}, column {error.offset + 1}: this is not well-formed "
            f"XML: {expat.ErrorString(error.code)}. Mend it, or export the file again."
        ) from None


class _TreeBuilder:
    def __init__(self, file: FileText) -> None:
        self._file, self._data = file, file.text.encode(errors="replace")
        self._opened = [Element("", 0, 0, 0, 0)]
        self._namespace: str | None = None
        self._bytes = self._characters = 0
        self._parser = expat.ParserCreate("utf-8", namespace_separator=" ")
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._open, self._close
        self._parser.CharacterDataHandler = lambda text: self._opened[-1].children.append(text)
        # Setting this handler is what stops expat from expanding entities in text.
        self._parser.DefaultHandler = self._other

    def build(self) -> Element:
        self._parser.Parse(self._data, True)
        return next(self._opened[0].elements())

    def _offset(self) -> int:
        """The parser's place in characters. It counts bytes, and only moves forwards."""
        index = self._parser.CurrentByteIndex
        self._characters += len(self._data[self._bytes : index].decode())
        self._bytes = index
        return self._characters

    def _open(self, name: str, attributes: dict[str, str]) -> None:
        namespace, _, local = name.rpartition(" ")
        if self._namespace is None:
            self._namespace = namespace
        start = self._offset()
        end = opening_tag(self._file, start).end()
        named = {key.replace(_XML_NAMESPACE, "xml:"): value for key, value in attributes.items()}
        name = local if namespace == self._namespace else f"{namespace} {local}"
        element = Element(name, start, end, end, end, named)
        self._opened[-1].children.append(element)
        self._opened.append(element)
        check_depth(self._file, self._opened)

    def _close(self, _: str) -> None:
        element, children = self._opened.pop(), list[Element | str]()
        if not self._file.text.endswith("/>", 0, element.inner_start):
            element.inner_end = self._offset()
            element.end = self._file.text.index(">", element.inner_end) + 1
        for is_text, group in groupby(element.children, lambda child: isinstance(child, str)):
            run = list(group)
            children += ["".join(map(str, run))] if is_text else run
        element.children = children

    def _other(self, markup: str) -> None:
        if len(self._opened) > 1 and markup not in ("<![CDATA[", "]]>"):
            start = self._offset()
            end = start + len(markup)
            name = "&" if markup.startswith("&") else ""
            self._opened[-1].children.append(Element(name, start, end, end, end))
