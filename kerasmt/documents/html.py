"""HTML pages and fragments."""

import html
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kerasmt.documents.document import Document, Languages, Redo
from kerasmt.documents.elements import Element, attribute_edits
from kerasmt.documents.file_text import Edit, FileText
from kerasmt.documents.html_tree import BLOCKS, names, parse_html
from kerasmt.documents.locales import is_right_to_left, language_tag, same_language
from kerasmt.documents.segments import Code, Piece, Segment
from kerasmt.documents.xml_tree import declared_encoding

_NEVER_TEXT = names("iframe noembed noframes script style xmp")
# These are left alone unless they say translate="yes".
_VERBATIM = names("code kbd math pre samp svg textarea tt var")
# Elements that style a part of a sentence. Others, side by side, are items of a menu or form.
_STYLING = names("b big del em font i ins mark s small span strike strong sub sup u")
_TEXT_ATTRIBUTES = names(
    """abbr alt aria-description aria-label aria-placeholder aria-roledescription aria-valuetext
    label placeholder summary title"""
)
_TEXT_META = re.compile(r"(?:og:|twitter:)?(?:description|keywords|title|image:alt)", re.I)
_CHARSET = re.compile(rb"""<meta\s[^<>]{0,200}?charset\s*=\s*["']?([\w.:-]+)|<body[\s>]""", re.I)
# Browsers read these names so. A page whose <meta> can be read as ASCII is not in UTF-16.
_BROWSERS_CHARSETS = {
    **dict.fromkeys(("ascii", "us-ascii", "iso-8859-1", "latin1"), "cp1252"),
    **{"gb2312": "gbk", "shift_jis": "cp932", "utf-16": "utf-8"},
}
_LETTER = re.compile(r"[^\W\d_]")

_Child = tuple[Element | str, int, int]


class _Scope(NamedTuple):
    """What an element inherits from those around it."""

    translate: bool = True
    verbatim: bool = False
    preserve_space: bool = False

    @property
    def has_text(self) -> bool:
        return self.translate and not self.verbatim


class HtmlDocument(Document):
    """A page. Each block is a segment, with its inline tags inside; so is each text attribute."""

    def __init__(self, content: bytes, name: str, redo: Redo, encoding: str | None) -> None:
        encoding = encoding or _declared_charset(content)
        self.file = FileText(content, name, encoding or "utf-8")
        root = parse_html(self.file, ".xhtml" in name.lower() or "<?xml" in self.file.text[:9])
        self._page = root.find("html")
        # Browsers do not take such a page for UTF-8, so other characters go in as references.
        self._only_ascii = bool(self._page and not encoding and content.isascii())
        self.directions = [(_language(self._page) if self._page else "", "")]
        self._scopes = {root: _Scope()}
        self._worded: set[Element] = set()
        self._dividing: set[Element] = set()
        self._attributes: dict[Segment, tuple[Element, str]] = {}
        self._blocks: dict[Segment, tuple[int, int]] = {}
        self._survey(root)
        self._read_blocks(root)
        self.segments = sorted([*self._blocks, *self._attributes], key=lambda one: one.line)

    def _survey(self, parent: Element) -> None:
        """Note which elements have words and which divide blocks, and read the attributes."""
        outer = self._scopes[parent]
        for child, following in zip(parent.children, [*parent.children[1:], ""], strict=False):
            if isinstance(child, str):
                if outer.has_text and _LETTER.search(child):
                    self._worded.add(parent)
                continue
            scope = self._scopes[child] = self._scope(child, outer)
            for key in _text_attributes(child) if scope.translate and not outer.verbatim else ():
                line = self.file.line(child.start)
                segment = Segment([child.attributes[key]], line, f"{child.name} {key}", fold=_fold)
                self._attributes[segment] = child, key
            self._survey(child)
            # A sentence goes on after a line break if a small letter follows.
            goes_on = isinstance(following, str) and following.lstrip()[:1].islower()
            if child.name in BLOCKS or (child.name == "br" and not goes_on):
                self._dividing.add(child)
            if child in self._worded:
                self._worded.add(parent)
            if child in self._dividing and (child in self._worded or outer.has_text):
                self._dividing.add(parent)

    def _scope(self, element: Element, outer: _Scope) -> _Scope:
        said = element.attributes.get("translate", "inherit").lower()
        asked = said in ("yes", "")
        refused = said == "no" or "notranslate" in element.attributes.get("class", "").split()
        foreign = not same_language(_language(element), self.languages[0])
        return _Scope(
            translate=asked or (outer.translate and not refused and not foreign),
            verbatim=element.name in _NEVER_TEXT
            or (not asked and (outer.verbatim or element.name in _VERBATIM)),
            preserve_space=outer.preserve_space or element.name in ("pre", "textarea"),
        )

    def _read_blocks(self, parent: Element) -> None:
        run: list[_Child] = []
        for placed in parent.placed_children() if parent in self._worded else ():
            if isinstance(placed[0], Element) and placed[0] in self._dividing:
                self._read_run(parent, run)
                self._read_blocks(placed[0])
                run = []
            else:
                run.append(placed)
        self._read_run(parent, run)

    def _read_run(self, parent: Element, run: Sequence[_Child]) -> None:
        """Make a segment of text and inline elements that stand side by side."""
        scope = self._scopes[parent]
        worded = [one for one, _, _ in run if isinstance(one, Element) and one in self._worded]
        has_words = any(isinstance(one, str) and _LETTER.search(one) for one, _, _ in run)
        styled = len(worded) > 1 and any(one.name in _STYLING for one in worded)
        if scope.has_text and (has_words or styled):
            pieces = list(self._pieces(run, scope))
            # Moving a tag that is not closed, or closes nothing, would change what it covers.
            codes = [piece for piece in pieces if isinstance(piece, Code)]
            ordered = any(code.start == code.end for code in codes)
            start, end = run[0][1], run[-1][2]
            first = end - len(self.file.text[start:end].lstrip())
            fold = str if scope.preserve_space else _fold
            segment = Segment(pieces, self.file.line(first), parent.name, ordered, fold)
            self._blocks[segment] = start, end
        else:
            for element in worded:
                self._read_blocks(element)

    def _pieces(self, run: Sequence[_Child], scope: _Scope) -> Iterator[Piece]:
        for child, start, end in run:
            if isinstance(child, str):
                yield child if scope.has_text else Code(start, end)
            elif child in self._worded:
                yield Code(start, child.inner_start, "open")
                yield from self._pieces(list(child.placed_children()), self._scopes[child])
                yield Code(child.inner_end, end, "close")
            else:
                # A line break parts two words, which must not be joined when it is taken out.
                yield from (Code(start, end), " ") if child.name == "br" else (Code(start, end),)

    def _write(self, translations: Mapping[Segment, list[Piece]], languages: Languages) -> bytes:
        file, in_tags = self.file, list(self._language_edits(languages))
        changed = {
            segment: pieces
            for segment, pieces in translations.items()
            if segment.spell(pieces) != segment.text
        }
        for segment, (element, key) in self._attributes.items():
            if segment in changed:
                in_tags += attribute_edits(file, element, {key: str(changed[segment][0])})
        in_tags.sort(key=lambda edit: edit.start)
        starts = [edit.start for edit in in_tags]

        def copy(start: int, end: int) -> str:
            inside = in_tags[bisect_left(starts, start) : bisect_left(starts, end)]
            return file.edited(inside, start, end)

        parts, position = [], 0
        for segment, (start, end) in self._blocks.items():
            if segment in changed:
                parts.append(copy(position, start))
                parts += [
                    self._escape(piece) if isinstance(piece, str) else copy(piece.start, piece.end)
                    for piece in changed[segment]
                ]
                position = end
        text = "".join([*parts, copy(position, len(file.text))])
        return text.encode("ascii" if self._only_ascii else file.encoding, "xmlcharrefreplace")

    def _escape(self, text: str) -> str:
        escaped = html.escape(text, quote=False).replace("\xa0", "&#160;")
        return escaped.replace("\n", self.file.newline)

    def _language_edits(self, languages: Languages) -> Iterator[Edit]:
        """Declare the new language on the page, and wherever else the old one was declared."""
        source, target = self.languages[0] or languages[0], languages[1]
        for element, scope in self._scopes.items() if target else ():
            own, is_page = _language(element), element is self._page
            if scope.translate and (is_page or (own and source and same_language(own, source))):
                keys = [key for key in ("lang", "xml:lang") if key in element.attributes]
                values = dict.fromkeys(keys or ["lang"], target)
                direction = "rtl" if is_right_to_left(target) else "ltr"
                if element.attributes.get("dir", "ltr").lower() not in (direction, "auto"):
                    values["dir"] = direction
                yield from attribute_edits(self.file, element, values)


def _declared_charset(content: bytes) -> str | None:
    found = _CHARSET.search(content)
    name = found[1].decode() if found and found[1] else declared_encoding(content)
    return _BROWSERS_CHARSETS.get((name or "").lower(), name)


def _language(element: Element) -> str:
    return language_tag(element.attributes.get("lang") or element.attributes.get("xml:lang", ""))


def _text_attributes(element: Element) -> list[str]:
    """The names of its attributes that people read."""
    attributes = element.attributes
    keys = [key for key in attributes if key in _TEXT_ATTRIBUTES]
    subject = attributes.get("name") or attributes.get("property", "")
    if element.name == "meta" and _TEXT_META.fullmatch(subject):
        keys.append("content")
    # The value of a button with a name is sent with its form, to a program that expects it.
    is_button = attributes.get("type", "").lower() in ("button", "reset", "submit")
    if element.name == "input" and is_button and "name" not in attributes:
        keys.append("value")
    if element.name in ("link", "style"):
        return []
    return [key for key in keys if _LETTER.search(attributes.get(key, ""))]


def _fold(text: str) -> str:
    return re.sub(r"[ \t\r\n\f]+", " ", text)
