"""What a finished translation has kept of its source."""

import re
from collections import Counter
from collections.abc import Sequence

from kerasmt.data.placeholders import (
    blank_out,
    find_marks,
    numbers,
    pair_tags,
    placeholders,
    unnumbered,
)
from kerasmt.text.drafts import is_long
from kerasmt.text.glossary import Glossary

_DIGIT = re.compile(r"\d")


def keeps_markup(source: str, translation: str) -> bool:
    """Whether both have the same marks, line breaks, tree of tags and order of `%s` and `{}`."""
    return _structure(source) == _structure(translation)


def _structure(text: str) -> tuple[int, list[str], list[str], list[int]]:
    marks = [mark for mark in find_marks(text) if mark.kind != "escape"]
    closing = pair_tags(marks)
    ends = set(closing.values())
    # An element is reduced to a hash of its tags and its children's hashes, in any order.
    levels: list[list[int]] = [[]]
    for mark in marks:
        if mark in closing:
            levels.append([hash(mark.text)])
        elif mark in ends:
            opening, *children = levels.pop()
            levels[-1].append(hash((opening, *sorted(children))))
        elif mark.kind == "tag":
            levels[-1].append(hash(mark.text))
    texts = sorted(mark.text for mark in marks)
    return text.count("\n"), texts, unnumbered(marks), sorted(levels[0])


def keeps_numbers(source: str, translation: str, glossary: Glossary | None) -> bool:
    """Whether the translation has each long number of its source, unless a term replaces it."""
    if not _DIGIT.search(source):
        return True
    lost = numbers(source) - numbers(translation)
    for match in glossary.find(source) if glossary and lost else ():
        lost -= numbers(match.term.source)
    return not any(map(is_long, lost))


def shares_kept(
    sources: Sequence[str], translations: Sequence[str], glossary: Glossary | None
) -> dict[str, dict[str, int]]:
    """How many of the sources' marks, numbers and terms there are, and how many were kept.

    A kind that the sources lack is left out.
    """
    kept: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for source, translation in zip(sources, translations, strict=True):
        for kind, count in (("markup", placeholders), ("numbers", numbers)):
            wanted = count(source)
            total[kind] += wanted.total()
            kept[kind] += (wanted & count(translation)).total()
        for match in glossary.find(blank_out(source, find_marks(source))) if glossary else ():
            total["terms"] += 1
            kept["terms"] += match.term.obeyed_by(translation)
    return {kind: {"kept": kept[kind], "total": count} for kind, count in total.items() if count}
