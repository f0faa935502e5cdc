"""The inline elements of XLIFF 1.2 and 2.x, as the codes of a segment."""

from collections import Counter
from dataclasses import replace

from kerasmt.documents.elements import Element
from kerasmt.documents.segments import Code, Piece

_WITH_TEXT = {"g", "pc", "mrk"}
# The elements that end a span, and those that began it.
_STARTS = {"ex": "bx", "ept": "bpt", "ec": "sc", "em": "sm"}
_SPAN_EDGES = {*_STARTS, *_STARTS.values(), "it"}


class InlineReader:
    """Reads the sources of one unit in their order, as an annotation may run through several."""

    def __init__(self, translate: bool) -> None:
        self._annotations: dict[object, bool] = {None: translate}
        self._seen: Counter[object] = Counter()
        self._loose_edges, self._fixed = 0, False

    def read(self, element: Element) -> tuple[list[Piece], bool]:
        """The pieces of a source or target, and whether its codes must keep their order."""
        self._seen, self._loose_edges, self._fixed = Counter(), 0, False
        pieces = self._content(element)
        return pieces, self._fixed or self._loose_edges > 1

    def _content(self, parent: Element) -> list[Piece]:
        pieces: list[Piece] = []
        opened: list[tuple[tuple[str, str], int, Code]] = []
        for child, start, end in parent.placed_children():
            if isinstance(child, str):
                translate = next(reversed(self._annotations.values()))
                pieces.append(child if translate else Code(start, end, key=self._key("text")))
                continue
            if not child.name:
                continue  # A comment on the source does not belong in the target.
            self._fixed |= child.attributes.get("canReorder", "yes") != "yes"
            if child.name in _WITH_TEXT:
                pieces += self._pair(child)
                continue
            span = self._span(child)
            code = Code(start, end, key=self._key((child.name, span[1])))
            self._loose_edges += child.name in _SPAN_EDGES
            if child.name in _STARTS.values():
                opened.append((span, len(pieces), code))
            elif child.name in _STARTS and opened and opened[-1][0] == span:
                _, index, first = opened.pop()
                pieces[index], code = replace(first, role="open"), replace(code, role="close")
                self._loose_edges -= 2
            pieces.append(code)
        return pieces

    def _pair(self, element: Element) -> list[Piece]:
        """An element around text. With none to translate, the whole of it is one code."""
        attributes, loose_edges = element.attributes, self._loose_edges
        key = self._key((element.name, attributes.get("id") or attributes.get("mid")))
        self._annotate(element, element)
        inner = self._content(element)
        self._annotations.pop(element, None)
        if not any(isinstance(piece, str) for piece in inner):
            self._fixed |= self._loose_edges > loose_edges
            return [Code(element.start, element.end, key=key)]
        opening = Code(element.start, element.inner_start, "open", key)
        return [opening, *inner, Code(element.inner_end, element.end, "close")]

    def _span(self, element: Element) -> tuple[str, str]:
        """What the two edges of a span have in common. Annotations begin and end here."""
        attributes = element.attributes
        name = attributes.get("rid") or attributes.get("startRef") or attributes.get("id", "")
        if element.name == "sm":
            self._annotate(name, element)
        elif element.name == "em":
            self._annotations.pop(name, None)
        return _STARTS.get(element.name, element.name), name

    def _annotate(self, name: object, element: Element) -> None:
        if element.attributes.get("mtype") == "protected":
            self._annotations[name] = False
        elif "translate" in element.attributes:
            self._annotations[name] = element.attributes["translate"] != "no"

    def _key(self, name: object) -> tuple[object, int]:
        """Some tools give two codes one id, so the occurrence counts too."""
        self._seen[name] += 1
        return name, self._seen[name]
