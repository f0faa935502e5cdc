"""A sentence as the model reads it, with a record of all that its translation must keep."""

import bisect
import html
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from kerasmt.data.placeholders import Mark, blank_out, edited, find_numbers
from kerasmt.text.capitals import (
    CAPITALS_OFF,
    CAPITALS_ON,
    emphasized,
    in_capitals,
    is_headline,
    ordinary_case,
)
from kerasmt.text.glossary import Glossary, Term
from kerasmt.text.sentences import Segment, Span, is_space
from kerasmt.text.spelling import Alphabet

# A longer value, such as an address, is safer behind a stand-in even if the model can spell it.
_LONGEST_SHOWN = 16


class Anchor(NamedTuple):
    """Words of a sentence whose counterpart must be in the translation."""

    start: int
    end: int
    kind: str
    """One of: markup, number, term. It is also the kind of the flag for a loss."""
    wanted: str
    """What the model should write."""
    original: str = ""
    """What takes the place of `wanted` at the end, if that is a stand-in or an escape."""
    term: Term | None = None


class Hidden(NamedTuple):
    """A tag or a point that was taken out of a sentence."""

    at: int
    kind: str
    """One of: opening, closing, point, or joint for a point that stood in place of a space."""
    text: str
    """A point's includes the spaces round it."""


@dataclass(frozen=True)
class Sentence:
    """What the model reads."""

    text: str
    anchors: tuple[Anchor, ...] = ()
    hidden: tuple[Hidden, ...] = ()
    capitals: bool = False
    """Whether it was written in capitals."""
    escaped: bool = False
    """Whether its segment is XML, where prose cannot have a bare `<` or `&`."""

    @property
    def prose(self) -> str:
        """The text without its values."""
        return blank_out(self.text, [anchor for anchor in self.anchors if anchor.original])


def protect(
    segment: Segment, span: Span, alphabet: Alphabet, glossary: Glossary | None
) -> Sentence:
    """Hide a sentence's tags, show its values so that they can be copied, and find its anchors."""
    marks = segment.marks_in(span.start, span.end)
    starts, ends = [span.start, *(m.end for m in marks)], [*(m.start for m in marks), span.end]
    runs = [segment.text[start:end] for start, end in zip(starts, ends, strict=True)]
    capitals = in_capitals(" ".join(runs))
    if not alphabet.lower_case and (capitals or is_headline(" ".join(runs))):
        runs = ordinary_case(runs, alphabet.source)
    runs = [alphabet.respell(run) for run in runs]

    text, values, hidden = runs[0], [], []
    stand_ins = _stand_ins(" ".join([*runs, *(mark.text for mark in marks)]), alphabet)
    for mark, run in zip(marks, runs[1:], strict=True):
        if mark.kind == "value":
            shown = _shown(mark, alphabet) or next(stand_ins)
            text += " " * _touch(text, shown)
            values.append(Anchor(len(text), len(text) + len(shown), "markup", shown, mark.text))
            text += shown + " " * _touch(shown, run) + run
        else:
            hidden.append(_hide(mark, text, run, segment))
            text += " " * _parted(hidden, mark, text, run)
            text += run.lstrip(" ") if text.endswith(" ") else run
    anchors = _anchors(text, values, glossary)
    return _without_emphasis(
        Sentence(text, anchors, tuple(hidden), capitals, segment.escaped), alphabet
    )


def _without_emphasis(sentence: Sentence, alphabet: Alphabet) -> Sentence:
    """Put each word such as NOT in lower case, between tags that bring its capitals back."""
    text, opening, closing = sentence.text, [], []
    for start, end in emphasized(blank_out(text, sentence.anchors), alphabet.source):
        if not any(start < mark.at < end for mark in sentence.hidden):
            text = text[:start] + text[start:end].lower()[: end - start] + text[end:]
            opening.append(Hidden(start, "opening", CAPITALS_ON))
            closing.append(Hidden(end, "closing", CAPITALS_OFF))
    hidden = sorted([*closing, *sentence.hidden, *opening], key=lambda mark: mark.at)
    return replace(sentence, text=text, hidden=tuple(hidden)) if opening else sentence


def _shown(mark: Mark, alphabet: Alphabet) -> str:
    """A value as the model may have seen it in training: unescaped, or else as it is."""
    unescaped = html.unescape(mark.text).replace("%%", "%") if mark.text[-1] in ";%" else mark.text
    spellings = (text for text in (unescaped, mark.text) if len(text) <= _LONGEST_SHOWN)
    return next((text for text in spellings if text.isprintable() and alphabet.copies(text)), "")


def _stand_ins(text: str, alphabet: Alphabet) -> Iterator[str]:
    """Short names that models copy, and that the text does not have."""
    taken = text.upper()
    names = (f"X{number}" for number in itertools.count(1))
    return (alphabet.respell(name) for name in names if name not in taken)


def _touch(left: str, right: str) -> bool:
    """Whether two texts would run together into one word."""
    return bool(re.fullmatch(r"[A-Za-z\d]{2}", left[-1:] + right[:1]))


def _hide(mark: Mark, before: str, after: str, segment: Segment) -> Hidden:
    if mark.kind != "point":
        return Hidden(len(before), mark.kind, mark.text)
    left, right = segment.text[mark.start - 1], segment.text[mark.end : mark.end + 1]
    joint = is_space(mark) or (_touch(before, after) and mark.text[0] not in "<[")
    text = " " * (left == " ") + mark.text + " " * (right == " ")
    return Hidden(len(before), "joint" if joint else "point", text)


def _parted(hidden: list[Hidden], mark: Mark, before: str, after: str) -> bool:
    """Whether the words round a hidden mark need a space. A tag may be inside a word."""
    between_pairs = [(one.at, one.kind) for one in hidden[-2:]] == [
        (len(before), "closing"),
        (len(before), "opening"),
    ]
    if is_space(mark):
        return not before.endswith(" ")
    return (mark.kind == "point" or between_pairs) and _touch(before, after)


def _anchors(text: str, values: list[Anchor], glossary: Glossary | None) -> tuple[Anchor, ...]:
    """The values, and the terms and numbers between them, in order."""
    values = [_as_term(value, glossary) for value in values] if glossary else values
    prose = blank_out(text, [value for value in values if value.wanted != "&"])
    terms = [
        Anchor(start, end, "term", _spelling(term, text[start:end]), term=term)
        for start, end, term in (glossary.find(prose) if glossary else ())
    ]
    prose = blank_out(prose, terms)
    # An ampersand may be part of a term.
    values = [value for value in values if value.wanted != "&" or prose[value.start] == "&"]
    numbers = [Anchor(*found.span(), "number", found[0]) for found in find_numbers(prose)]
    return tuple(sorted([*values, *terms, *numbers]))


def _as_term(value: Anchor, glossary: Glossary) -> Anchor:
    """A word that the model cannot read comes back as the glossary's term for it, if any."""
    words = value.original
    for start, end, term in glossary.find(words) if words.replace(" ", "").isalpha() else ():
        if end - start == len(words):
            return value._replace(original=_spelling(term, words))
    return value


def _spelling(term: Term, written: str) -> str:
    """How a term's translation is written. A name in lower case takes the source's capitals."""
    return written if term.untranslated and term.target.islower() else term.target


def with_tags(sentence: Sentence, alphabet: Alphabet) -> Sentence | None:
    """The sentence with its tags in it, if they are whole pairs that the model may have seen."""
    hidden, kinds = sentence.hidden, [mark.kind for mark in sentence.hidden]
    if not (hidden and alphabet.knows_tags):
        return None
    if 2 * kinds.count("opening") != len(kinds) or kinds[0] != "opening":
        return None
    if not all(one.text.isprintable() and alphabet.copies(one.text) for one in hidden):
        return None
    growth = list(itertools.accumulate((len(mark.text) for mark in hidden), initial=0))
    places = [mark.at for mark in hidden]
    tags = [
        Anchor(at + more, at + more + len(text), "markup", text, text)
        for (at, _, text), more in zip(hidden, growth, strict=False)
    ]
    others = [
        anchor._replace(
            start=anchor.start + growth[bisect.bisect_right(places, anchor.start)],
            end=anchor.end + growth[bisect.bisect_left(places, anchor.end)],
        )
        for anchor in sentence.anchors
    ]
    text = edited(sentence.text, [(mark.at, mark.at, mark.text) for mark in hidden])
    return replace(sentence, text=text, anchors=tuple(sorted([*tags, *others])), hidden=())


def with_help(sentence: Sentence, lost: Collection[Anchor], alphabet: Alphabet) -> Sentence:
    """The sentence again, with each lost anchor in a form that the model only has to copy.

    A term is given in the target language. Anything else gets a stand-in.
    """
    stand_ins = _stand_ins(sentence.text, alphabet)
    edits, anchors, growth = [], [], 0
    for anchor in sentence.anchors:
        start, shown = anchor.start + growth, sentence.text[anchor.start : anchor.end]
        if anchor in lost and anchor.term and not anchor.term.untranslated:
            shown = alphabet.respell(anchor.wanted)
        elif anchor in lost and not re.fullmatch(r"[Xx]\d+", shown):
            shown = next(stand_ins)
            anchor = anchor._replace(wanted=shown, original=anchor.original or anchor.wanted)
        edits.append((anchor.start, anchor.end, shown))
        growth += len(shown) - (anchor.end - anchor.start)
        anchors.append(anchor._replace(start=start, end=start + len(shown)))

    def moved(at: int) -> int:
        return at + sum(len(new) - (end - start) for start, end, new in edits if end <= at)

    hidden = tuple(one._replace(at=moved(one.at)) for one in sentence.hidden)
    return replace(
        sentence, text=edited(sentence.text, edits), anchors=tuple(anchors), hidden=hidden
    )
