"""A segment: text and inline codes as one string for a translator, and the way back from it."""

import html
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

_TAG = re.compile(r'(<g id="\d+">|</g>|<x id="\d+"/>)')
_SPELLINGS = {"open": '<g id="{}">', "alone": '<x id="{}"/>'}
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
# XML cannot hold these, even as references, and no model has a reason to write them.
_NOT_TEXT = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Code:
    """A span of the file that stands among text and is copied, such as a tag."""

    start: int
    end: int
    role: Literal["open", "close", "alone"] = "alone"
    key: Hashable = None
    """What the same code is known by in a translation that the file already has."""


Piece = str | Code


class UnusableError(Exception):
    """A translation cannot be written. The message says why."""


class Segment:
    """One text to translate.

    With codes, `text` is markup: `<g id="1">` and `</g>` stand for a pair, `<x id="2"/>` for a
    single code, and `&`, `<` and `>` are entities. Without any, it is the text as it is, so that
    it matches a memory of any format. The white space around it is kept aside.

    Args:
        pieces: its text and codes, with pairs properly nested.
        line: the line of the file on which it starts.
        name: what the file calls it, if anything.
        ordered: whether the codes must keep their order.
        fold: takes out the white space that means nothing in this format.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        line: int,
        name: str = "",
        ordered: bool = False,
        fold: Callable[[str], str] = str,
    ) -> None:
        self.pieces, self.line, self.name = pieces, line, name
        self._ordered, self._fold = ordered, fold
        self._codes = [piece for piece in pieces if isinstance(piece, Code)]
        self.text = self.spell(pieces)
        shape = "".join(piece if isinstance(piece, str) else "x" for piece in pieces)
        self._before, self._after = shape[: -len(shape.lstrip())], shape[len(shape.rstrip()) :]

    def spell(self, pieces: Iterable[Piece]) -> str:
        """Pieces, of this segment or of its translation, in the notation of `text`."""
        own = (code for code in self._codes if code.role != "close")
        numbers, parts = {code.key or code: number for number, code in enumerate(own, 1)}, []
        for piece in pieces:
            if isinstance(piece, str):
                parts.append(html.escape(piece, quote=False) if self._codes else piece)
            elif piece.role == "close":
                parts.append("</g>")
            else:
                number = numbers.setdefault(piece.key or piece, len(numbers) + 1)
                parts.append(_SPELLINGS[piece.role].format(number))
        return self._fold("".join(parts).strip())

    def plain(self, pieces: Iterable[Piece]) -> str:
        """The same without the codes."""
        return self._fold("".join(piece for piece in pieces if isinstance(piece, str)).strip())

    def restore(self, translation: str) -> tuple[list[Piece], str]:
        """The pieces of a translation, and what had to be mended in it, if anything.

        Whatever the translation holds, the result has each code of the source once, nested as
        there, and all else is text.
        """
        text = _NOT_TEXT.sub(lambda found: found[0] * (found[0] in self.text), translation).strip()
        if self.text and not text:
            raise UnusableError("The translation is empty")
        if not self._codes:
            return [self._before + text + self._after], ""
        parts = _TAG.split(self._before + text + self._after)
        runs, tags = [_ENTITY.sub(_character, run) for run in parts[::2]], parts[1::2]
        own_runs, own_tags = (_TAG.split(self.text)[first::2] for first in (0, 1))
        places, own_places = _places(tags), _places(own_tags)
        codes, problem = self._codes, ""
        if sorted(tags) != sorted(own_tags):
            longest = max(range(len(own_runs)), key=lambda index: len(own_runs[index]))
            runs = ["".join(runs) * (index == longest) for index in range(len(own_runs))]
            problem = "Inline codes were lost or changed, so all now stand around the text."
        elif set(places) != set(own_places) or (self._ordered and tags != own_tags):
            problem = "The inline codes may not move like that, so they keep their order."
        else:
            by_place = dict(zip(own_places, codes, strict=True))
            codes = [by_place[place] for place in places]
        pieces: list[Piece] = [runs[0]]
        for code, run in zip(codes, runs[1:], strict=True):
            pieces += [code, run]
        return pieces, problem


def _character(entity: re.Match[str]) -> str:
    return _NOT_TEXT.sub("", html.unescape(entity[0]))


def _places(tags: Sequence[str]) -> list[tuple[str, str]]:
    """Each tag with the opening tag that it stands in, which tells the closing tags apart."""
    places, opened = [], list[str]()
    for tag in tags:
        places.append((tag, opened[-1] if opened else ""))
        if tag.startswith("<g"):
            opened.append(tag)
        elif tag == "</g>":
            del opened[-1:]
    return places
