"""A model's output for one sentence, and what is wrong with it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kerasmt.data.parallel.cleaning import fair_lengths
from kerasmt.data.placeholders import (
    blank_out,
    find_marks,
    find_numbers,
    number_value,
    unnumbered,
)
from kerasmt.text.alignment import Place
from kerasmt.text.flags import Flag
from kerasmt.text.protection import Anchor, Sentence
from kerasmt.text.spelling import escaped_letter

SYNTAX = frozenset("<>&%{}\\")
"""Characters that break a format string or escaped text, unless its prose has them already."""

LONG_NUMBER = 3
"""A number with this many digits is never written as a word."""

_SUSPECT = re.compile(r"[<>&%{}\\\x00-\x1f\x7f-\x9f\ufffd-\uffff]")
_STAND_IN = re.compile(r"(?<![A-Za-z])[Xx]\d+")
_TWO_SHORT_NUMBERS = re.compile(r"(\d\d?)\D(\d\d?)")
_REPEATS = re.compile(r"(\S.{0,80}?)\1{2,}")
_SHORTEST_LOOP, _LONGEST_WORD = 12, 24
# "Far too short" is under this share of the source's length, for a source of at least that many.
_LEAST_SHARE, _SHORTEST_SOURCE = 0.4, 20


@dataclass(frozen=True)
class Draft:
    """One hypothesis, as text."""

    sentence: Sentence
    text: str
    score: float
    flags: tuple[Flag, ...] = ()
    """What the search had to say of it."""

    @cached_property
    def found(self) -> dict[Anchor, Place]:
        """Where each anchor that the model kept is."""
        found: dict[Anchor, Place] = {}
        text = self.text
        values = [anchor for anchor in self.sentence.anchors if anchor.original]
        for anchor in sorted(values, key=lambda value: -len(value.wanted)):
            if match := re.search(_pattern(anchor), text):
                found[anchor] = match.span()
                text = blank_out(text, [match.span()])
        return found | dict(_find_words(self.sentence, text))

    @cached_property
    def lost(self) -> list[Anchor]:
        """The anchors that the model did not keep."""
        return [anchor for anchor in self.sentence.anchors if anchor not in self.found]

    @cached_property
    def to_mend(self) -> list[Anchor]:
        """The lost anchors that are put in. A short number only takes the place of a wrong one."""
        required = [anchor for anchor in self.lost if is_required(anchor)]
        short = [one for one in self.lost if not is_required(one) and self.mistaken_for(one)]
        spare = len(self.strays) - sum(bool(self.mistaken_for(anchor)) for anchor in required)
        return sorted(required + short[: max(spare, 0)])

    @cached_property
    def strays(self) -> list[re.Match[str]]:
        """The numbers that the source does not have."""
        return list(find_numbers(blank_out(self.text, [*self.found.values(), *self.invented])))

    @cached_property
    def invented(self) -> list[Place]:
        """Where the model wrote markup, a stand-in or a syntax character of its own."""
        # A number may be part of an invention, such as "{0}".
        kept = [place for one, place in self.found.items() if one.original or one.term]
        text, prose = blank_out(self.text, kept), self.sentence.prose
        places = [m[:2] for m in find_marks(text) if not (escaped_letter(m) and "&" in prose)]
        if any(_STAND_IN.fullmatch(anchor.wanted) for anchor in self.sentence.anchors):
            places += [one.span() for one in _STAND_IN.finditer(text) if one[0] not in prose]
        return places + [
            one.span()
            for one in _SUSPECT.finditer(self.text)
            if text[one.start()] == one[0] and not (one[0] in SYNTAX and one[0] in prose)
        ]

    @cached_property
    def defect(self) -> str:
        """Why the text cannot be a whole translation, if so: "loop" or "short"."""
        source = self.sentence.text
        if _loops(self.text) and not _loops(source):
            return "loop"
        # A character counts for at most three, so most texts need no closer look.
        if len(self.text) < _LEAST_SHARE * len(source) * (1 if source.isascii() else 3):
            read, written = fair_lengths([source, self.text])
            if read >= _SHORTEST_SOURCE and written < _LEAST_SHARE * read:
                return "short"
        return ""

    @cached_property
    def faults(self) -> tuple[int, int]:
        """How many grave faults it has, and how many numbers it may have written another way."""
        places = [self.found[one] for one in sorted(self.found) if is_ordered(one)]
        grave = sum(map(is_required, self.lost)) + bool(self.invented) + (places != sorted(places))
        # No repair makes up for a loop, or for half a sentence.
        grave += (len(self.sentence.anchors) + 3) * bool(self.defect or self.flags)
        return grave, sum(not is_required(one) and not self.has_as_hour(one) for one in self.lost)

    def has_as_hour(self, anchor: Anchor) -> bool:
        """Whether a number may be here on the other clock, as 5 p.m. is in "17 Uhr"."""
        value = number_value(anchor.wanted)
        hours = {str(int(value) + 12), str(int(value) - 12)} if len(value) < LONG_NUMBER else set()
        return any(number_value(stray[0]) in hours for stray in self.strays)

    def mistaken_for(self, anchor: Anchor) -> list[re.Match[str]]:
        """The stray numbers that may be a wrong copy of this anchor."""
        is_number = anchor.kind == "number" and not anchor.original
        return self.strays if is_number and not self.has_as_hour(anchor) else []


def is_required(anchor: Anchor) -> bool:
    """Whether the translation must have this. A short number may become a word."""
    return anchor.kind != "number" or bool(anchor.original) or is_long(anchor.wanted)


def is_long(number: str) -> bool:
    """Whether a number has too many digits to be written as a word."""
    return sum(map(str.isdigit, number)) >= LONG_NUMBER


def is_ordered(anchor: Anchor) -> bool:
    """Whether this is a placeholder that must keep its place among the others."""
    return bool(anchor.original and unnumbered(find_marks(anchor.original)))


def _pattern(value: Anchor) -> str:
    """What counts as a copy of a value. A model trained on escaped text may escape it again."""
    shown = value.wanted
    before, after = (c.isascii() and c.isalnum() for c in (shown[0], shown[-1]))
    spelled = f"(?i:{shown})" if _STAND_IN.fullmatch(shown) else re.escape(shown)
    if shown == '"':
        spelled = '["„“”«»]'
    if value.original.startswith(("&", "%%")):
        spelled = f"(?:{re.escape(value.original)}|{spelled})"
    return r"(?<![A-Za-z\d])" * before + spelled + r"(?![A-Za-z\d])" * after


def _find_words(sentence: Sentence, text: str) -> Iterator[tuple[Anchor, Place]]:
    """The terms and numbers, in a text whose values are blanked out."""
    places: dict[object, list[Place]] = defaultdict(list)
    anchors = [anchor for anchor in sentence.anchors if not anchor.original]
    for term in {anchor.term for anchor in anchors if anchor.term}:
        places[term] = term.spans_in(text)
    wanted = {number_value(anchor.wanted) for anchor in anchors if anchor.kind == "number"}
    for number in find_numbers(text) if wanted else ():
        # The time 12:45 is two numbers, which German may write as 12.45.
        parts = _TWO_SHORT_NUMBERS.fullmatch(text, *number.span())
        spans = [number.span()]
        if parts and number_value(number[0]) not in wanted and number_value(parts[2]) in wanted:
            spans = [parts.span(1), parts.span(2)]
        for start, end in spans:
            places[number_value(text[start:end])].append((start, end))
    for anchor in anchors:
        if free := places[anchor.term or number_value(anchor.wanted)]:
            yield anchor, free.pop(0)


def _loops(text: str) -> bool:
    words = text.split()
    if len(words) - len(set(words)) < 2 and max(map(len, words), default=0) < _LONGEST_WORD:
        return False
    repeats = (found[0] for found in _REPEATS.finditer(text + " "))
    return any(len(run) >= _SHORTEST_LOOP and any(map(str.isalpha, run)) for run in repeats)
