"""A file's text, which is changed only by replacing spans and goes back into its own encoding."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from kerasmt.errors import UserError

# These codecs keep the mark as a character, so it is written back. UTF-32's begins like UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
LINE_END = re.compile(r"\r\n?|\n")


class Edit(NamedTuple):
    """New text for a span of a file. An empty span is an insertion."""

    start: int
    end: int
    text: str


class FileText:
    """The decoded content of a file. A byte-order mark overrules `encoding`."""

    def __init__(self, content: bytes, name: str, encoding: str) -> None:
        self.content, self.name = content, name
        marked = (codec for mark, codec in _BYTE_ORDER_MARKS.items() if content.startswith(mark))
        self.encoding = next(marked, encoding)
        remedy = "Name its encoding with --encoding (such as cp1252), or save it as UTF-8."
        try:
            self.text = content.decode(self.encoding)
        except LookupError:
            raise UserError(f"{name} declares an unknown encoding, {encoding}. {remedy}") from None
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise UserError(
                f"{name}, line {line}: this is not {self.encoding} text. {remedy}"
            ) from None
        if "\0" in self.text:
            raise self.error(self.text.index("\0"), f"this is not {self.encoding} text. {remedy}")

    @cached_property
    def newline(self) -> str:
        """The file's line end."""
        first = LINE_END.search(self.text)
        return first[0] if first else "\n"

    @cached_property
    def _line_ends(self) -> list[int]:
        return [end.start() for end in LINE_END.finditer(self.text)]

    def line(self, offset: int) -> int:
        """The number of the line that holds this character."""
        return bisect_left(self._line_ends, offset) + 1

    def error(self, offset: int, problem: str) -> UserError:
        """The refusal of the file for what stands at this place."""
        return UserError(f"{self.name}, line {self.line(offset)}: {problem}")

    def edited(self, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
        """The text, or a span of it, after edits that lie inside it and do not overlap."""
        parts = []
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            parts += [self.text[start : edit.start], edit.text]
            start = edit.end
        return "".join([*parts, self.text[start:end]])
