"""Put a sentence's hidden tags round the words of its translation that correspond, well nested."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from kerasmt.text.alignment import Alignment, best_run
from kerasmt.text.protection import Hidden, Sentence


@dataclass
class _Element:
    """A pair of tags, or a point. A tag whose partner is in another sentence has None for it."""

    opening: Hidden | None
    closing: Hidden | None
    children: list["_Element"] = field(default_factory=list)
    words: tuple[int, int] = (0, 0)
    """The start and the end of the translation's words that it holds."""

    @property
    def is_point(self) -> bool:
        return self.opening is self.closing


def place_hidden(sentence: Sentence, alignment: Alignment) -> Iterator[tuple[int, int, str]]:
    """The edits of a translation that put the hidden marks back, each once."""
    root = _tree(sentence.hidden)
    root.words = (0, len(alignment.words))
    at_boundary: dict[int, list[Hidden]] = defaultdict(list)
    # The walk needs no recursion, however deep the tags are.
    stack: list[_Element | tuple[int, Hidden]] = [root]
    while stack:
        element = stack.pop()
        if isinstance(element, tuple):
            at_boundary[element[0]].append(element[1])
            continue
        if element.opening:
            at_boundary[element.words[0]].append(element.opening)
        if element.closing and not element.is_point:
            stack.append((element.words[1], element.closing))
        stack += reversed(_share_out(element, sentence.text, alignment))
    starts = [0, *(end for _, end in alignment.words)]
    ends = [*(start for start, _ in alignment.words), len(alignment.text)]
    for boundary, marks in at_boundary.items():
        start, end = starts[boundary], ends[boundary]
        text = _with_space(marks, alignment.text[start:end])
        text = text.lstrip(" ") if start == 0 else text
        yield start, end, text.rstrip(" ") if end == len(alignment.text) else text


def _tree(hidden: Sequence[Hidden]) -> _Element:
    stack = [_Element(None, None)]
    for mark in hidden:
        if mark.kind == "opening":
            stack.append(_Element(mark, None))
            stack[-2].children.append(stack[-1])
        elif mark.kind != "closing":
            stack[-1].children.append(_Element(mark, mark))
        elif len(stack) > 1:
            stack.pop().closing = mark
        else:
            stack[0].children = [_Element(None, mark, stack[0].children)]
    return stack[0]


def _share_out(parent: _Element, source: str, alignment: Alignment) -> list[_Element]:
    """Give each child its own run of the parent's words, and return them in their new order."""
    first, last = parent.words
    free = np.zeros(len(alignment.words), bool)
    free[first:last] = True
    boundaries = set(range(first, last + 1))

    def span(child: _Element) -> tuple[int, int]:
        return child.opening.at if child.opening else 0, child.closing.at if child.closing else len(
            source
        )

    def gains(child: _Element) -> np.ndarray:
        return np.where(free, alignment.gains(*span(child)), -np.inf)

    def turn(child: _Element) -> tuple[bool, float]:
        """Those tied to an end of the sentence choose first, then the surest, and points last."""
        return bool(child.opening and child.closing), -best_run(gains(child))[
            0
        ] + 1e9 * child.is_point

    for child in sorted(parent.children, key=turn):
        start, end = span(child)
        if not child.opening:
            child.words = (first, alignment.boundary(end, sorted(boundaries)[1:] or [last]))
        elif not child.closing:
            child.words = (alignment.boundary(start, sorted(boundaries)[:-1] or [last]), last)
        elif source[start:end].strip() and free.any():
            child.words = best_run(gains(child))[1:]
        else:
            inner = boundaries - {0, len(free)} if source[end:].strip(" .!?") else boundaries
            child.words = (alignment.boundary(start, sorted(inner or boundaries)),) * 2
        free[slice(*child.words)] = False
        boundaries -= set(
            range(child.words[0] + bool(child.opening), child.words[1] + (not child.closing))
        )
        boundaries = boundaries or {child.words[0]}
    return sorted(parent.children, key=lambda c: (bool(c.opening), not c.closing, c.words))


def _with_space(marks: Sequence[Hidden], space: str) -> str:
    """The marks between two words. The space goes outside pairs, unless a point brings its own."""
    texts = [mark.text for mark in marks]
    if not any(mark.kind == "joint" or mark.text != mark.text.strip(" ") for mark in marks):
        kinds = [mark.kind for mark in marks]
        texts.insert(kinds.index("opening") if "opening" in kinds else len(marks), space)
    for index in range(1, len(texts)):
        if texts[index - 1].endswith(" "):
            texts[index] = texts[index].lstrip(" ")
    return "".join(texts)
