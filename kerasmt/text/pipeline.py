"""Translate real text with any engine, so that nothing is lost or changed without a flag."""

import re
import statistics
from collections.abc import Sequence

from kerasmt.data.placeholders import has_choices
from kerasmt.text.checks import keeps_markup, keeps_numbers
from kerasmt.text.flags import CHOICES, MEMORY, PIECEWISE, SPLIT, UNTRANSLATED
from kerasmt.text.memory import Memory
from kerasmt.text.options import TextOptions
from kerasmt.text.protection import protect
from kerasmt.text.raw import Translation, combinations
from kerasmt.text.restoration import restore
from kerasmt.text.search import Search
from kerasmt.text.sentences import Segment, Span
from kerasmt.text.spelling import tidy

_LETTER = re.compile(r"[^\W\d_]")


def translate(
    texts: Sequence[str], search: Search, options: TextOptions
) -> list[list[Translation]]:
    """Each segment's translations, best first.

    A segment that fails its check is translated again in pieces, between marks that then cannot
    move. If it fails once more, it is left as it is.
    """
    results = [_without_model(text, options.memory) for text in texts]
    for piecewise in (False, True):
        waiting = [at for at, found in enumerate(results) if not found]
        translated = _with_model([texts[at] for at in waiting], search, options, piecewise)
        for at, found in zip(waiting, translated, strict=True):
            results[at] = found
    untranslated = ([Translation(text, 0.0, (UNTRANSLATED,))] for text in texts)
    return [found or source for found, source in zip(results, untranslated, strict=True)]


def _with_model(
    texts: Sequence[str], search: Search, options: TextOptions, piecewise: bool
) -> list[list[Translation]]:
    """Segments -> sentences -> protect -> search -> restore -> join -> check."""
    alphabet, glossary = search.alphabet, options.glossary
    texts = [tidy(text, alphabet) for text in texts]
    segments = [Segment.parse(text, alphabet, options.protect, piecewise) for text in texts]
    spans = [segment.sentences(search.language, search.fits) for segment in segments]
    sentences = [
        protect(segment, span, alphabet, glossary)
        for segment, own in zip(segments, spans, strict=True)
        for span in own
    ]
    drafts = search.drafts(sentences)
    restored = iter(restore(drafts, search))
    joined = [
        _join(segment, {span: next(restored) for span in own}, search.count, piecewise)
        for segment, own in zip(segments, spans, strict=True)
    ]
    return [
        [t for t in found if keeps_markup(text, t.text) and keeps_numbers(text, t.text, glossary)]
        for text, found in zip(texts, joined, strict=True)
    ]


def _without_model(text: str, memory: Memory | None) -> list[Translation]:
    """The translation of a segment that is stored or is to be copied, and else none."""
    if memory and (stored := memory.get(text)) is not None:
        flags = () if keeps_markup(text, stored) else (MEMORY,)
        if len(text.splitlines()) == 1 < len(stored.splitlines()):
            stored = " ".join(stored.splitlines())
        return [Translation(stored, 0.0, flags)]
    if has_choices(text):
        return [Translation(text, 0.0, (CHOICES,))]
    return [] if _LETTER.search(text) else [Translation(text, 0.0)]


def _join(
    segment: Segment, sentences: dict[Span, list[Translation]], count: int, piecewise: bool
) -> list[Translation]:
    """A segment's translations from its sentences'. Each alternative differs in one sentence."""
    if not sentences:
        return [Translation(segment.text, 0.0)]
    notes = [SPLIT] * (not all(span.whole for span in sentences)) + [PIECEWISE] * piecewise
    joined: dict[str, Translation] = {}
    for parts in combinations(list(sentences.values())):
        text = segment.joined(list(sentences), [part.text for part in parts])
        flags = dict.fromkeys([*notes, *(flag for part in parts for flag in part.flags)])
        score = statistics.fmean(part.score for part in parts)
        joined.setdefault(text, Translation(text, score, tuple(flags)))
        if len(joined) == count:
            break
    return list(joined.values())
