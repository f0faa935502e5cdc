"""XLIFF 1.2 and 2.x."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from kerasmt.documents.document import STATES_TO_FILL, Document, Languages, Redo, State, Unit
from kerasmt.documents.elements import (
    ATTRIBUTE,
    Element,
    attribute_edits,
    content_edit,
    opening_tag,
)
from kerasmt.documents.file_text import Edit, FileText
from kerasmt.documents.locales import language_tag
from kerasmt.documents.segments import Piece, Segment
from kerasmt.documents.xliff_inline import InlineReader
from kerasmt.documents.xml_tree import declared_encoding, parse_xml

_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": None}
# XLIFF 2's "translated" comes before "reviewed". The substate tells ours from a translator's.
_REVIEW_2 = {"state": "translated", "subState": "kerasmt:needs-review"}
_PO_HEADER = "x-gettext-domain-header"
_NOT_BEGUN = ("new", "needs-translation", "initial")
_SUGGESTIONS = ("fuzzy-match", "mt-suggestion", "tm-suggestion", "leveraged-mt")


class _Scope(NamedTuple):
    """What an element inherits from those around it."""

    translate: bool
    preserve_space: bool
    declaring: Element
    """The element that names the languages."""

    def inside(self, element: Element) -> "_Scope":
        translate, space = map(element.attributes.get, ("translate", "xml:space"))
        return _Scope(
            self.translate if translate is None else translate != "no",
            self.preserve_space if space is None else space == "preserve",
            element if "source-language" in element.attributes else self.declaring,
        )


class _Part(NamedTuple):
    """A segment, with the elements that hold its two sides."""

    segment: Segment
    source: Element
    target: Element | None
    translation: list[Piece]
    state: State


class _Entry(NamedTuple):
    """A trans-unit or segment element. It has one part, unless XLIFF 1.2 segments it."""

    element: Element
    source: Element
    target: Element | None
    scope: _Scope
    parts: list[_Part]


class XliffDocument(Document):
    """An XLIFF file. New targets are marked as needing review."""

    def __init__(self, content: bytes, name: str, redo: Redo, encoding: str | None) -> None:
        self.file = FileText(content, name, encoding or declared_encoding(content) or "utf-8")
        root = parse_xml(self.file)
        if root.name != "xliff":
            raise self.file.error(root.start, f"this is not XLIFF: it begins with <{root.name}>.")
        self._entries = list(self._read(root, _Scope(True, False, root).inside(root)))
        self.directions = list(dict.fromkeys(map(_languages, self._entries)))
        parts = (part for entry in self._entries for part in entry.parts)
        self.segments = [part.segment for part in parts if part.state in STATES_TO_FILL[redo]]

    def units(self, strip_codes: bool = False) -> Iterator[Unit]:
        """Each segment. A code has the same number on both sides."""
        for entry in self._entries:
            for segment, _, _, translation, state in entry.parts:
                spell = segment.plain if strip_codes else segment.spell
                sides = spell(segment.pieces), spell(translation)
                yield Unit(*sides, segment.line, state, _languages(entry))

    def _read(self, parent: Element, outer: _Scope) -> Iterator[_Entry]:
        """Only the core's own structure is followed, as modules hold sources and targets too."""
        for element in parent.elements():
            scope, name = outer.inside(element), element.attributes.get("id", "")
            if element.name in ("file", "body", "group", "bin-unit"):
                yield from self._read(element, scope)
            elif element.name == "unit":
                reader = InlineReader(scope.translate)
                for child in element.elements():
                    if child.name == "segment":
                        yield self._entry(child, scope, name, reader)
                    elif child.name == "ignorable" and (source := child.find("source")):
                        reader.read(source)
            elif element.name == "trans-unit" and element.attributes.get("restype") != _PO_HEADER:
                yield self._entry(element, scope, name, InlineReader(scope.translate))

    def _entry(self, element: Element, scope: _Scope, name: str, reader: InlineReader) -> _Entry:
        source, target = element.find("source"), element.find("target")
        if source is None:
            raise self.file.error(element.start, f"this <{element.name}> has no <source>. Add one.")
        fold = str if scope.inside(source).preserve_space else _unindent
        sides = _segmented(element.find("seg-source"), target) or [(source, target)]
        parts = []
        for own, translated in sides:
            pieces, ordered = reader.read(own)
            segment = Segment(pieces, self.file.line(own.start), name, ordered, fold)
            translation = InlineReader(True).read(translated)[0] if translated else []
            if scope.translate or any(isinstance(one, str) and one.strip() for one in pieces):
                state = _state(element, target, segment.text, segment.spell(translation))
            else:
                state = "protected"
            if segment.text:
                parts.append(_Part(segment, own, translated, translation, state))
        whole = source if sides[0][0] is source else element.find("seg-source") or source
        return _Entry(element, whole, target, scope, parts)

    def _write(self, translations: Mapping[Segment, list[Piece]], languages: Languages) -> bytes:
        edits: list[Edit] = []
        undeclared: dict[Element, dict[str, str]] = {}
        for entry in self._entries:
            parts = [part for part in entry.parts if part.segment in translations]
            if not parts:
                continue
            edits += self._entry_edits(entry, parts, translations)
            # XLIFF 2 requires a target language once there is a target.
            key, unknown = ("trgLang", "und") if _is_2(entry) else ("target-language", "")
            if not entry.scope.declaring.attributes.get(key) and (languages[1] or unknown):
                undeclared[entry.scope.declaring] = {key: languages[1] or unknown}
        for element, attributes in undeclared.items():
            edits += attribute_edits(self.file, element, attributes)
        return self.file.edited(edits).encode(self.file.encoding, "xmlcharrefreplace")

    def _entry_edits(
        self, entry: _Entry, parts: list[_Part], translations: Mapping[Segment, list[Piece]]
    ) -> Iterator[Edit]:
        file, (element, source, target) = self.file, entry[:3]
        if _is_2(entry):
            yield from attribute_edits(file, element, _REVIEW_2)
        elif target:
            yield from attribute_edits(file, target, _REVIEW_1)
        if element.attributes.get("approved") == "yes":
            yield from attribute_edits(file, element, {"approved": "no"})
        edits = [
            content_edit(file, part.target or part.source, self._markup(translations[part.segment]))
            for part in parts
        ]
        if parts[0].target:
            yield from edits
            return
        # The new target is a copy of the source, with the translations in their places.
        content = file.edited(edits, source.inner_start, source.inner_end)
        yield content_edit(file, target, content) if target else self._new_target(entry, content)

    def _new_target(self, entry: _Entry, content: str) -> Edit:
        """A target after the source, with its indentation, prefix and treatment of space."""
        tag = opening_tag(self.file, entry.source.start)
        name = re.sub(r"[^:]+$", "target", tag["tag"])
        attributes = "".join(
            found[0]
            for found in ATTRIBUTE.finditer(tag["attributes"])
            if found["name"].startswith(("xml:space", "xmlns"))
        )
        if not _is_2(entry):
            attributes += f' state="{_REVIEW_1["state"]}"'
        neighbours = pairwise(["", *entry.element.children])
        before = next(one for one, following in neighbours if following is entry.source)
        indent = before[max(before.rfind("\n"), 0) :] if isinstance(before, str) else ""
        line = f"{self._markup([indent])}<{name}{attributes}>{content}</{name}>"
        end = (entry.element.find("seg-source") or entry.source).end
        return Edit(end, end, line)

    def _markup(self, pieces: list[Piece]) -> str:
        def escape(text: str) -> str:
            escaped = html.escape(text, quote=False).replace("\r", "&#13;")
            return escaped.replace("\n", self.file.newline)

        text = self.file.text
        return "".join(
            escape(piece) if isinstance(piece, str) else text[piece.start : piece.end]
            for piece in pieces
        )


def _is_2(entry: _Entry) -> bool:
    return entry.element.name == "segment"


def _languages(entry: _Entry) -> Languages:
    named = entry.scope.declaring.attributes
    source = named.get("source-language") or named.get("srcLang", "")
    target = named.get("target-language") or named.get("trgLang", "")
    if not target and entry.target:
        target = entry.target.attributes.get("xml:lang", "")
    return language_tag(source), language_tag(target)


def _segmented(
    source: Element | None, target: Element | None
) -> list[tuple[Element, Element | None]]:
    """The segments that are marked in a seg-source; none if the target is divided otherwise."""

    def marks(element: Element | None) -> list[Element]:
        inside = element.descendants() if element else ()
        return [one for one in inside if one.name == "mrk" and one.attributes.get("mtype") == "seg"]

    sources, targets = marks(source), {one.attributes.get("mid"): one for one in marks(target)}
    if any(first.end > second.start for first, second in pairwise(sources)):
        return []
    if target is None or not any(str(child).strip() for child in target.children):
        return [(one, None) for one in sources]
    if Counter(one.attributes.get("mid") for one in sources) != Counter(list(targets)):
        return []
    return [(one, targets[one.attributes.get("mid")]) for one in sources]


def _state(element: Element, target: Element | None, source: str, translation: str) -> State:
    marks = element.attributes if element.name == "segment" or not target else target.attributes
    state = marks.get("state", "")
    if not translation and state not in ("final", "signed-off"):
        return "untranslated"
    if state in _NOT_BEGUN:
        # Many tools start a target as a copy of its source. Anything else is somebody's work.
        return "untranslated" if translation == source else "fuzzy"
    suggested = not state and marks.get("state-qualifier") in _SUGGESTIONS
    unreviewed = state == "translated" and "needs-review" in marks.get("subState", "")
    unfinished = state.startswith(("needs-", "x-needs-")) or suggested or unreviewed
    return "fuzzy" if unfinished and element.attributes.get("approved") != "yes" else "finished"


def _unindent(text: str) -> str:
    """Join lines that were broken and indented for the file's looks. Other line breaks count."""

    def fold(space: re.Match[str]) -> str:
        return " " if "\n" in space[0] and not space[0].endswith("\n") else space[0]

    return re.sub(r"[ \t\n]{2,}", fold, text)
