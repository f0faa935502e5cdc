"""Make a draft into a translation: drop what the model invented, and put in what it lost."""

import bisect
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kerasmt.data.placeholders import edited, find_marks
from kerasmt.text.alignment import Alignment, Place, best_run
from kerasmt.text.capitals import CAPITALS_OFF, CAPITALS_ON
from kerasmt.text.drafts import Draft, is_long, is_ordered
from kerasmt.text.flags import EMPTIED, Flag
from kerasmt.text.protection import Anchor
from kerasmt.text.raw import Translation
from kerasmt.text.search import Search
from kerasmt.text.tags import Placement

Edit = tuple[int, int, str]

_DEFECTS = {
    "loop": "The translation repeats itself.",
    "short": "The translation is far shorter than its source.",
}
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")
_AFTER_AN_ADDRESS = re.compile(r"[.,:;!?')\]]*+(?:$|[\s\"“”«»\u3000-\U0010ffff])")


def restore(groups: Sequence[Sequence[Draft]], search: Search) -> list[list[Translation]]:
    """Mend the drafts of each sentence where they need it, and give back its values and tags."""
    written = [draft for group in groups for draft in group]
    drafts = {at: _without_inventions(draft) for at, draft in enumerate(written)}
    flags = [tuple(_flags(*both)) for both in zip(written, drafts.values(), strict=True)]
    lacking = search.align({at: draft for at, draft in drafts.items() if draft.to_mend})
    drafts |= {at: _mended(drafts[at], alignment) for at, alignment in lacking.items()}
    tagged = search.align({at: draft for at, draft in drafts.items() if draft.sentence.hidden})
    placed = {at: Placement(drafts[at].sentence, alignment) for at, alignment in tagged.items()}
    for at, placement in placed.items():
        flags[at] += (EMPTIED,) * placement.emptied
    translations = (
        Translation(_render(draft, placed.get(at)), draft.score, flags[at])
        for at, draft in drafts.items()
    )
    return [[next(translations) for _ in group] for group in groups]


def _flags(written: Draft, draft: Draft) -> Iterator[Flag]:
    """All that is wrong with a draft, as it was `written` and once it is without inventions."""
    yield from written.flags
    if draft.defect:
        yield Flag(draft.defect, _DEFECTS[draft.defect])
    for start, end in written.invented[:1]:
        yield Flag("markup", f"The model added {written.text[start:end]!r}, which was taken out.")
    for anchor in draft.lost:
        name = anchor.original or anchor.wanted
        if anchor in draft.to_mend:
            yield Flag(anchor.kind, f"The model lost {name!r}, which was put in for it.")
        else:
            yield Flag("number", f"The number {name} is not in the translation.")
    if not any(anchor.kind == "number" for anchor in draft.lost):
        for stray in filter(is_long, (found[0] for found in draft.strays)):
            yield Flag("number", f"The number {stray} is not in the source.")


def _without_inventions(draft: Draft) -> Draft:
    """The draft without markup of the model's own. If nothing is left, the source stands in."""
    # Taking one invention out can join the two halves of another.
    while draft.invented:
        text = edited(draft.text, [(*place, " ") for place in draft.invented])
        draft = replace(draft, text=" ".join(filter(None, text.split(" "))))
    return draft if draft.text.strip() else replace(draft, text=draft.sentence.text)


def _mended(draft: Draft, alignment: Alignment) -> Draft:
    """Put each lost anchor in place of the words that stand for it, or else between words."""
    places, edits = dict(draft.found), []
    for anchor in draft.to_mend:
        places[anchor] = start, end = _place_for(anchor, draft, alignment, places)
        edits.append((start, end, _spaced(anchor, draft.text, start, end)))
    return replace(draft, text=re.sub("  +", " ", edited(draft.text, edits)).strip())


def _place_for(
    anchor: Anchor, draft: Draft, alignment: Alignment, places: dict[Anchor, Place]
) -> Place:
    first, last = 0, len(draft.text)
    for other, (start, end) in places.items():
        if is_ordered(anchor) and is_ordered(other):
            first, last = (max(first, end), last) if other < anchor else (first, min(last, start))

    def is_free(start: int, end: int) -> bool:
        for other, (left, right) in places.items():
            # With only a space between them, two numbers would read as one.
            margin = 2 * (anchor.kind == other.kind == "number")
            if left - margin < end and start < right + margin:
                return False
        return first <= start and end <= last

    words, gains = alignment.words, alignment.gains(anchor.start, anchor.end)
    if strays := [one.span() for one in draft.mistaken_for(anchor) if is_free(*one.span())]:
        ends = [end for _, end in words]
        return max(strays, key=lambda stray: gains[bisect.bisect(ends, stray[0])])
    gain, start, end = best_run(np.where([is_free(*word) for word in words], gains, -np.inf))
    if gain > 0:
        return words[start][0], words[end - 1][1]
    edges = [0, *(end for _, end in words)]
    allowed = [count for count, edge in enumerate(edges) if is_free(edge, edge)] or [len(words)]
    edge = edges[alignment.boundary(anchor.start, allowed)]
    return edge, edge


def _spaced(anchor: Anchor, text: str, start: int, end: int) -> str:
    """An anchor's words for this place, apart from any letters or digits beside it."""
    words = anchor.wanted
    if anchor.term and not anchor.term.untranslated and start == 0 and text[0].isupper():
        words = words[0].upper() + words[1:]
    if start < end:
        return words
    opens = text[start - 1 : start] in ("", "(", "[", "„", "‚")
    return " " * (not opens) + words + " " * (start == 0 or text[end : end + 1].isalnum())


def _render(draft: Draft, placement: Placement | None) -> str:
    """The final text, with its values, tags and capitals."""
    text, sentence = draft.text, draft.sentence
    if not (sentence.anchors or placement or sentence.capitals or sentence.escaped):
        return text
    edits: list[Edit] = [
        (start, end, anchor.original + _space_after(anchor.original, text, end))
        for anchor, (start, end) in draft.found.items()
        if anchor.original
    ]
    edits += placement.edits() if placement else ()
    parts, at, emphasis = [], 0, 0
    for start, end, inserted in [*sorted(edits, key=lambda edit: edit[:2]), (len(text), 0, "")]:
        prose = text[at:start].upper() if sentence.capitals or emphasis else text[at:start]
        if sentence.escaped:
            prose = _BARE_AMPERSAND.sub("&amp;", prose).replace("<", "&lt;")
        parts += [prose, inserted.replace(CAPITALS_ON, "").replace(CAPITALS_OFF, "")]
        emphasis += inserted.count(CAPITALS_ON) - inserted.count(CAPITALS_OFF)
        at = end
    return "".join(parts)


def _space_after(value: str, text: str, end: int) -> str:
    """A space, if the text after an address would become part of it."""
    is_address = any(mark.kind == "address" for mark in find_marks(value))
    return " " if is_address and not _AFTER_AN_ADDRESS.match(text, end) else ""
