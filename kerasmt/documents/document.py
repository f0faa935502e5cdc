"""What the formats share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from kerasmt.documents.file_text import FileText
from kerasmt.documents.segments import Piece, Segment, UnusableError

Redo = Literal["none", "fuzzy", "all"]
State = Literal["untranslated", "fuzzy", "finished", "obsolete", "protected"]
Languages = tuple[str, str]
"""The BCP 47 tags of a source and a target. Either is empty where it is unknown."""

STATES_TO_FILL: dict[Redo, tuple[State, ...]] = {
    "none": ("untranslated",),
    "fuzzy": ("untranslated", "fuzzy"),
    "all": ("untranslated", "fuzzy", "finished"),
}


class Unit(NamedTuple):
    """A source and its translation, as a bilingual file holds them."""

    source: str
    target: str
    line: int
    state: State
    languages: Languages


class Filled(NamedTuple):
    """A document with its translations."""

    content: bytes
    problems: dict[int, str]
    """What was wrong with a translation and what was done about it, by its segment's index."""


class Document(ABC):
    """A parsed file, which never changes: `fill` gives a new content each time."""

    file: FileText
    segments: list[Segment]
    """What is to be translated."""
    directions: list[Languages]
    """The languages that it declares: one pair, unless its parts differ."""

    @property
    def languages(self) -> Languages:
        """The first source and target that it declares."""
        return self.directions[0] if self.directions else ("", "")

    def fill(self, translations: Sequence[str | None], languages: Languages = ("", "")) -> Filled:
        """Put in a translation for each segment. None leaves a segment as it is.

        `languages` are those of the translations, for a file that should declare them.
        """
        restored, problems = {}, {}
        for index, (segment, text) in enumerate(zip(self.segments, translations, strict=True)):
            if text is None:
                continue
            try:
                restored[segment], problem = segment.restore(text)
            except UnusableError as error:
                problem = f"{error}, so it was not written."
            if problem:
                problems[index] = problem
        return Filled(self._write(restored, languages) if restored else self.file.content, problems)

    def units(self, strip_codes: bool = False) -> Iterator[Unit]:
        """Every source with the translation that the file has for it."""
        return iter(())

    @abstractmethod
    def _write(self, translations: Mapping[Segment, list[Piece]], languages: Languages) -> bytes:
        """The file with these translations in it."""
