"""Cut a very long line into pieces that a model can translate, and join their translations."""

import re
from collections.abc import Callable, Iterator, Sequence

UNSPACED_STOPS = "。！？"
_CLOSERS = "\"'”“’»«)\\]」』）"
_SENTENCE_END = re.compile(rf"[.!?…؟।][{_CLOSERS}]*\s+|[{UNSPACED_STOPS}]+[」』）”]*\s*")
_SPACE = re.compile(r"\s+")


def split_line(line: str, fits: Callable[[str], bool]) -> list[str]:
    """The line's sentences, halved between words until each `fits`. Only spaces are lost.

    Short sentences are not put together again: a model trained on single sentences tends to
    translate only the first of several.
    """
    ends = [match.end() for match in _SENTENCE_END.finditer(line)]
    sentences = zip([0, *ends], [*ends, len(line)], strict=True)
    return [line[start:end] for span in sentences for start, end in halves(line, *span, fits)]


def halves(
    text: str, start: int, end: int, fits: Callable[[str], bool]
) -> Iterator[tuple[int, int]]:
    """The places of the pieces of `text[start:end]`, halved between words until each `fits`."""
    part = text[start:end].strip()
    if not part:
        return
    start = text.index(part[0], start)
    if len(part) == 1 or fits(part):
        yield start, start + len(part)
        return
    middle = len(part) // 2
    spaces = _SPACE.finditer(part, middle // 2, middle + middle // 2 + 1)
    cut = min((space.start() for space in spaces), key=lambda at: abs(at - middle), default=middle)
    yield from halves(text, start, start + cut, fits)
    yield from halves(text, start + cut, start + len(part), fits)


def join_pieces(texts: Sequence[str]) -> str:
    """One line, with a space after each piece unless its script uses none."""
    spaced = (text if text.endswith(tuple(UNSPACED_STOPS)) else text + " " for text in texts)
    return "".join(spaced).rstrip(" ")
