"""Cut a segment into the sentences that the model sees, and the gaps that are copied."""

import bisect
import html
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import regex
import sentencex

from kerasmt.data.placeholders import Mark, blank_out, edited, find_marks, pair_tags, tag_name
from kerasmt.text.segmentation import UNSPACED_STOPS, halves
from kerasmt.text.spelling import CASED, Alphabet, escaped_letter

_BLOCK_TAGS = """
* address article aside blockquote body br caption dd div dl dt figcaption footer h1 h2 h3 h4 h5 h6
head header hr html li list nav ol option p pre quote section table tbody td th thead title tr ul
"""
_BLOCKS = frozenset(_BLOCK_TAGS.split())
# A backslash and an n are a line break in a resource file, but not in "C:\new".
_BREAK = re.compile(r"[\x01-\x1f\x85\u2028\u2029]+|(?:\\[nrt](?![a-z]))+")
_BULLET = re.compile(r"\s*+(?:[-*+•·‣◦–—>#]++\s++)?")
_MAY_END_EARLY = regex.compile(r"[\p{Sentence_Terminal}…;](?!$)")
_ENCLOSING = re.compile(r'[()\[\]"“”„«»]')
_PLAIN_END = regex.compile(r'(?:\p{Sentence_Terminal}[)\]]?|\.["”“»«]) ([(\["“„«»]?)(?=\p{Lu})')
_CASED = regex.compile(CASED)
_JOINT = re.compile(r"[^\w\s]?")


class Span(NamedTuple):
    """Where a sentence is in its segment."""

    start: int
    end: int
    whole: bool
    """False for a piece of a sentence that was too long."""


@dataclass(frozen=True)
class Segment:
    """A text and its marks. A mark's kind here is the part that it plays in a sentence.

    A "break" ends a sentence. A "value" is a word of it that must not change. An "opening" or
    "closing" tag, and a "point" such as an emoji, are hidden from the model and put back later.
    """

    text: str
    marks: list[Mark]
    partners: dict[Mark, Mark]
    """The other tag of each pair, in both directions."""

    @classmethod
    def parse(
        cls, text: str, alphabet: Alphabet, protect: Sequence[re.Pattern[str]], piecewise: bool
    ) -> "Segment":
        """Find a text's marks. With `piecewise`, each one is a break."""
        marks = [mark for mark in find_marks(text) if not escaped_letter(mark)]
        matches = (found for pattern in protect for found in pattern.finditer(text) if found[0])
        marks = _merged(
            text, [*marks, *(Mark(*one.span(), one[0], "protected") for one in matches)]
        )
        breaks = _BREAK.finditer(blank_out(text, marks))
        marks = sorted([*marks, *(Mark(*one.span(), one[0], "break") for one in breaks)])
        marks = sorted([*marks, *alphabet.unknown(blank_out(text, marks))])
        if piecewise or not marks:
            return cls(text, [mark._replace(kind="break") for mark in marks], {})
        partners = {
            opening._replace(kind="opening"): closing._replace(kind="closing")
            for opening, closing in pair_tags(marks).items()
            if tag_name(opening.text) not in _BLOCKS
        }
        partners |= {closing: opening for opening, closing in partners.items()}
        paired = {tag.start: tag for tag in partners}
        marks = [paired.get(mark.start) or mark._replace(kind=_role(text, mark)) for mark in marks]
        return cls(text, _with_values_joined(text, marks), partners)

    @cached_property
    def escaped(self) -> bool:
        """Whether it has XML tags or entities, and no other `<` or `&`."""
        marks = find_marks(self.text)
        has_xml = any(mark.text[0] in "<&" for mark in marks)
        return has_xml and not re.search("[<&]", blank_out(self.text, marks))

    def marks_in(self, start: int, end: int) -> list[Mark]:
        """The marks that begin in this part of the text."""
        first, last = (bisect.bisect_left(self.marks, (at,)) for at in (start, end))
        return self.marks[first:last]

    def sentences(self, language: str, fits: Callable[[str], bool]) -> list[Span]:
        """The sentences that have letters to translate, each cut into pieces until it `fits`."""
        breaks = [mark for mark in self.marks if mark.kind == "break"]
        starts, ends = [0, *(one.end for one in breaks)], [one.start for one in breaks]
        prose = blank_out(self.text, self.marks)
        return [
            span
            for start, end in zip(starts, [*ends, len(self.text)], strict=True)
            for span in self._sentences_between(start, end, language, fits)
            if any(map(str.isalpha, prose[span.start : span.end]))
        ]

    def _sentences_between(
        self, start: int, end: int, language: str, fits: Callable[[str], bool]
    ) -> Iterator[Span]:
        plain, places = self._visible(start, end)
        for first, last in _sentence_spans(plain, language):
            pieces = list(halves(plain, _BULLET.match(plain, first, last).end(), last, fits))  # type: ignore[union-attr]
            for left, right in pieces:
                edges = self._with_own_tags(places[left], places[right - 1] + 1)
                yield Span(*edges, whole=len(pieces) == 1)

    def _visible(self, start: int, end: int) -> tuple[str, Sequence[int]]:
        """The text as a reader sees it, and each of its characters' place in the segment."""
        parts, at = [], start
        places: list[int] = []
        for mark in self.marks_in(start, end):
            parts.append(self.text[at : mark.start])
            places += range(at, mark.start)
            if mark.kind == "value":
                parts.append("XX")
                places += (mark.start, mark.end - 1)
            elif is_space(mark):
                parts.append(" ")
                places.append(mark.start)
            at = mark.end
        if not parts:
            return self.text[start:end], range(start, end)
        return "".join([*parts, self.text[at:end]]), [*places, *range(at, end)]

    def _with_own_tags(self, start: int, end: int) -> tuple[int, int]:
        """Widen a sentence over the tags that touch it and whose partners are inside it."""
        if not self.marks:
            return start, end
        first, last = (bisect.bisect_left(self.marks, (at,)) for at in (start, end))
        # A cut inside the two characters that show a value leaves the value to the first piece.
        if first and self.marks[first - 1].end > start:
            start = self.marks[first - 1].end
        if last and self.marks[last - 1].end > end:
            end = self.marks[last - 1].end

        def belongs(mark: Mark) -> bool:
            return mark in self.partners and start <= self.partners[mark].start < end

        while first and self.marks[first - 1].end == start and belongs(self.marks[first - 1]):
            first -= 1
            start = self.marks[first].start
        while (
            last < len(self.marks) and self.marks[last].start == end and belongs(self.marks[last])
        ):
            end = self.marks[last].end
            last += 1
        return start, end

    def joined(self, spans: Sequence[Span], translations: Sequence[str]) -> str:
        """The segment with a translation in place of each sentence."""
        edits = [
            (span.start, span.end, text) for span, text in zip(spans, translations, strict=True)
        ]
        for (_, end, before), (start, _, _) in zip(list(edits), edits[1:], strict=False):
            if self.text[end:start] in ("", " "):
                edits.append((end, start, "" if before.endswith(tuple(UNSPACED_STOPS)) else " "))
        return edited(self.text, edits)


def is_space(mark: Mark) -> bool:
    """Whether a mark is an entity for a space, such as `&nbsp;`."""
    return mark.text.startswith("&") and html.unescape(mark.text).isspace()


def _role(text: str, mark: Mark) -> str:
    """The part that a mark plays, if it is not one of a pair."""
    if mark.kind == "break" or (mark.kind == "tag" and tag_name(mark.text) in _BLOCKS):
        return "break"
    if mark.kind in ("emoji", "symbol") or is_space(mark):
        return "point"
    before, after = text[mark.start - 1 : mark.start], text[mark.end : mark.end + 1]
    if mark.kind == "tag":
        closing = mark.text.startswith(("</", "[/", "&lt;/"))
        return "point" if closing or _CASED.search(before + after) else "value"
    # A placeholder at the end of a word, as in "file%s", is an ending rather than a word.
    return "point" if mark.kind == "variable" and _CASED.match(before) else "value"


def _merged(text: str, marks: Sequence[Mark]) -> list[Mark]:
    """The marks in order. Any that overlap become one."""
    merged: list[Mark] = []
    for mark in sorted(marks):
        if merged and mark.start < merged[-1].end:
            start, end = merged[-1].start, max(merged[-1].end, mark.end)
            merged[-1] = Mark(start, end, text[start:end], "protected")
        else:
            merged.append(mark)
    return merged


def _with_values_joined(text: str, marks: Sequence[Mark]) -> list[Mark]:
    """Make one word of values that touch, or have one sign between them, such as "%d/%d"."""
    groups: list[list[Mark]] = []
    for mark in marks:
        last = groups[-1][-1] if groups else None
        if (
            last
            and last.kind == mark.kind == "value"
            and _JOINT.fullmatch(text, last.end, mark.start)
        ):
            groups[-1].append(mark)
        else:
            groups.append([mark])
    ends = ((group[0], group[-1].end) for group in groups)
    return [first._replace(end=end, text=text[first.start : end]) for first, end in ends]


def _sentence_spans(text: str, language: str) -> list[tuple[int, int]]:
    if not _MAY_END_EARLY.search(text):
        return [(0, len(text))]
    ends = _ends(text, language)
    # sentencex keeps a quotation whole, but a model would translate only its first sentence.
    unquoted = _ENCLOSING.sub(" ", text)
    starts = _ends(unquoted, language) if unquoted != text else set()
    inner = {one.start(1) for one in _PLAIN_END.finditer(text) if one.end() in starts} - ends
    spans = []
    for start, end in itertools.pairwise(sorted({0, *ends, *inner, len(text)})):
        # A model would close a quotation that one of these pieces only opens.
        part = text[start:end].rstrip()
        if end in inner and _ENCLOSING.findall(part) == [part[:1]]:
            start += 1
        elif start in inner and _ENCLOSING.findall(part) == [part[-1:]]:
            end = start + len(part) - 1
        spans.append((start, end))
    return spans


def _ends(text: str, language: str) -> set[int]:
    """Where sentences end, each after its space, but for the last."""
    return {one["end_index"] for one in sentencex.get_sentence_boundaries(language, text)[:-1]}
