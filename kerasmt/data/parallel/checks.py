"""The checks that point pairs out in a corpus's report, and drop none."""

import html
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from kerasmt.data.parallel.cleaning import fair_lengths
from kerasmt.data.placeholders import may_have_placeholders, numbers, placeholders

# Control characters but tabs and line ends, the mark of a failed decoding, and UTF-8 that was
# read as Latin-1.
_ODD = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd]|\r(?!\n)|[ÂÃ][\xa0-\xbf]|â€")
_ENTITY = re.compile(r"&#?\w{1,31};")
_DIGITS = re.compile(r"\d+")
# Alignment is judged in stretches of this many pairs, or in a whole corpus of at least the fewest.
_STRETCH, _FEWEST, _FARTHEST_SHIFT = 64, 20, 3
_FEWEST_CHANGES = 4
# Correlations of the two sides' traits: what translations reach, and what chance stays below.
_RELATED, _UNRELATED = 0.65, 0.4


def observe(sources: Sequence[str], targets: Sequence[str]) -> dict[str, list[int]]:
    """The indices of the pairs that each check points out."""
    both = [f"{source} {target}" for source, target in zip(sources, targets, strict=True)]
    accented = [index for index, text in enumerate(both) if not text.isascii()]
    return {
        "misaligned": _misaligned(sources, targets),
        "placeholders": [
            index
            for index, text in enumerate(both)
            if may_have_placeholders(text)
            and placeholders(sources[index]) != placeholders(targets[index])
        ],
        "numbers": [
            index
            for index, source in enumerate(sources)
            if _DIGITS.search(source) and _numbers_differ(source, targets[index])
        ],
        "entities": [i for i, text in enumerate(both) if "&" in text and _has_entity(text)],
        "odd_characters": [index for index, text in enumerate(both) if _is_odd(text)],
        "decomposed": [i for i in accented if not unicodedata.is_normalized("NFC", both[i])],
        "composed": [i for i in accented if not unicodedata.is_normalized("NFD", both[i])],
    }


def _is_odd(text: str) -> bool:
    # The first tests are many times quicker than the pattern, and nearly all text fails them.
    suspect = not text.isprintable() or "Ã" in text or "Â" in text or "€" in text
    return "\ufffd" in text or (suspect and _ODD.search(text) is not None)


def _has_entity(text: str) -> bool:
    return any(len(html.unescape(found)) == 1 for found in _ENTITY.findall(text))


def _numbers_differ(source: str, target: str) -> bool:
    """Each side must have a number that the other lacks, since "2" may become "zwei"."""
    if _DIGITS.findall(source) == _DIGITS.findall(target):
        return False
    first, second = numbers(source), numbers(target)
    return bool(first - second and second - first)


def _misaligned(sources: Sequence[str], targets: Sequence[str]) -> list[int]:
    """The stretches in which each source goes with a neighbour's target, and not with its own."""
    if len(sources) < _FEWEST:
        return []
    size = min(_STRETCH, len(sources))
    starts = np.minimum(np.arange(0, len(sources), size), len(sources) - size)
    rows = starts[:, None] + np.arange(size)
    first, second = (_traits(side)[:, rows] for side in (sources, targets))  # [2, stretches, size]
    shifted = [
        _correlations(one[..., shift:], other[..., :-shift])
        for shift in range(1, _FARTHEST_SHIFT + 1)
        for one, other in ((first, second), (second, first))
    ]
    wrong = (np.max(shifted, axis=0) > _RELATED) & (_correlations(first, second) < _UNRELATED)
    # One or two questions could fall on neighbouring lines by chance.
    wrong &= np.count_nonzero(first, axis=-1) > _FEWEST_CHANGES
    return sorted(set(rows[wrong.any(axis=0)].ravel().tolist()))


def _traits(texts: Sequence[str]) -> np.ndarray:
    """What translation keeps, [2, texts]: the length, and where questions begin and end.

    The second still tells in a corpus that is sorted by length.
    """
    questions = np.array([text.endswith(("?", "？", "؟")) for text in texts], np.int8)
    return np.stack([np.log1p(fair_lengths(texts)), np.diff(questions, prepend=questions[0])])


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis. It is 0 where either is constant."""
    first, second = (one - one.mean(axis=-1, keepdims=True) for one in (first, second))
    spread = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return (first * second).sum(axis=-1) / (spread + 1e-9)
