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

    start: int
    end: int
    """Its place in the source."""
    opening: Hidden | None = None
    closing: Hidden | None = None
    children: list["_Element"] = field(default_factory=list)
    words: tuple[int, int] = (0, 0)
    """The start and the end of the translation's words that it holds."""

    @property
    def stays_open(self) -> bool:
        return bool(self.opening and self.opening.kind == "opening" and not self.closing)


class Placement:
    """Where each hidden mark of a sentence goes in its translation."""

    def __init__(self, sentence: Sentence, alignment: Alignment) -> None:
        self._alignment = alignment
        self._marks: dict[int, list[Hidden]] = defaultdict(list)  # By the words before them.
        self.emptied = False
        """Whether a pair that had words in the source found none."""
        root = _tree(sentence)
        root.words = (0, len(alignment.words))
        # The walk needs no recursion, however deep the tags are.
        stack = [(root, True)]
        while stack:
            element, entering = stack.pop()
            if entering:
                stack.append((element, False))
                stack += [(child, True) for child in reversed(self._share_out(element))]
            if mark := element.opening if entering else element.closing:
                self._marks[element.words[0 if entering else 1]].append(mark)

    def edits(self) -> Iterator[tuple[int, int, str]]:
        """For each gap between words that gets marks: its start, its end and its new text."""
        text, words = self._alignment.text, self._alignment.words
        starts, ends = [0, *(end for _, end in words)], [*(start for start, _ in words), len(text)]
        for boundary, marks in self._marks.items():
            start, end = starts[boundary], ends[boundary]
            gap = _with_space(marks, text[start:end])
            gap = gap.lstrip(" ") if start == 0 else gap
            yield start, end, gap.rstrip(" ") if end == len(text) else gap

    def _share_out(self, parent: _Element) -> list[_Element]:
        """Give each child its own run of the parent's words, and return them in their new order."""
        alignment, (first, last) = self._alignment, parent.words
        # A tag whose partner is in another sentence holds all the words on that side of it.
        before = [child for child in parent.children if not child.opening]
        after = [child for child in parent.children if child.stays_open]
        for child in before:
            first = alignment.boundary(child.end, range(min(first + 1, last), last + 1))
            child.words = (parent.words[0], first)
        for child in after:
            last = alignment.boundary(child.start, range(first, max(last, first + 1)))
            child.words = (last, parent.words[1])
        free = np.zeros(len(alignment.words), bool)
        free[first:last] = True
        boundaries = set(range(first, last + 1))

        def best(child: _Element) -> tuple[float, int, int]:
            if not alignment.source[child.start : child.end].strip():
                return -np.inf, 0, 0
            return best_run(np.where(free, alignment.gains(child.start, child.end), -np.inf))

        # The surest pair chooses first, and points come last.
        between = parent.children[len(before) : len(parent.children) - len(after)]
        for child in sorted(between, key=lambda child: -best(child)[0]):
            _, start, end = best(child)
            if start == end:
                self.emptied |= bool(alignment.source[child.start : child.end].strip())
                at_the_end = not alignment.source[child.end :].strip(" .!?")
                inner = boundaries if at_the_end else boundaries - {0, len(free)}
                start = end = alignment.boundary(child.start, sorted(inner or boundaries))
            child.words, free[start:end] = (start, end), False
            boundaries -= set(range(start + 1, end))
        return [*before, *sorted(between, key=lambda child: child.words), *after]


def _tree(sentence: Sentence) -> _Element:
    length = len(sentence.text)
    stack = [_Element(0, length)]
    for mark in sentence.hidden:
        if mark.kind == "opening":
            stack.append(_Element(mark.at, length, mark))
            stack[-2].children.append(stack[-1])
        elif mark.kind != "closing":
            stack[-1].children.append(_Element(mark.at, mark.at, mark))
        elif len(stack) > 1:
            element = stack.pop()
            element.end, element.closing = mark.at, mark
        else:
            stack[0].children = [_Element(0, mark.at, None, mark, stack[0].children)]
    return stack[0]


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
