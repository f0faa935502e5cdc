"""Cut a very long line into pieces that a model can translate, and join their translations."""

import re
from collections.abc import Callable, Iterator, Sequence

_UNSPACED_STOPS = "。！？"
_CLOSERS = "\"'”“’»«)\\]」』）"
_SENTENCE_END = re.compile(rf"[.!?…؟।][{_CLOSERS}]*\s+|[{_UNSPACED_STOPS}]+[」』）”]*\s*")
_SPACE = re.compile(r"\s+")


def split_line(line: str, fits: Callable[[str], bool]) -> list[str]:
    """The line's sentences, halved between words until each `fits`. Only spaces are lost.

    Short sentences are not put together again: a model trained on single sentences tends to
    translate only the first of several.
    """
    ends = [match.end() for match in _SENTENCE_END.finditer(line)]
    sentences = (line[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True))
    return [piece for sentence in sentences for piece in _halve(sentence.strip(), fits)]


def _halve(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    if not text:
        return
    if len(text) == 1 or fits(text):
        yield text
        return
    middle = len(text) // 2
    spaces = _SPACE.finditer(text, middle // 2, middle + middle // 2 + 1)
    cut = min((space.start() for space in spaces), key=lambda at: abs(at - middle), default=middle)
    yield from _halve(text[:cut].strip(), fits)
    yield from _halve(text[cut:].strip(), fits)


def join_pieces(texts: Sequence[str]) -> str:
    """One line, with a space after each piece unless its script uses none."""
    spaced = (text if text.endswith(tuple(_UNSPACED_STOPS)) else text + " " for text in texts)
    return "".join(spaced).rstrip(" ")
