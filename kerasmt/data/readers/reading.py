"""What the readers of all formats share."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kerasmt.config.data import ReadingConfig
from kerasmt.config.logins import set_login_aside
from kerasmt.data.lines import BYTE_ORDER_MARK, LONGEST_LINE, too_long
from kerasmt.errors import UserError

# The rows at the start of a file from which its layout is taken.
SAMPLE_ROWS = 200
_LINES_NAMED = 5


class Pair(NamedTuple):
    """A text, its translation, and the line or row of the file on which they start."""

    source: str
    target: str
    line: int


@dataclass
class Reading:
    """One pass over a corpus: what to read, and all that the user should hear about it.

    A reader makes no choice and skips no text without a note here.
    """

    files: tuple[str, ...]
    options: ReadingConfig
    languages: tuple[str, ...] = ()
    labelled: bool = False
    """Whether the two sides are a text and its label."""
    sources_suffice: bool = False
    """Whether a table of one column will do, as it does for a corpus to exclude."""
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    _skipped: Counter[str] = field(default_factory=Counter)
    _skipped_lines: dict[str, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.files = tuple(map(set_login_aside, self.files))

    @property
    def name(self) -> str:
        """The file of a one-file corpus."""
        return self.files[0]

    @property
    def roles(self) -> tuple[str, str]:
        """What the two sides are called."""
        return ("text", "label") if self.labelled else ("source", "target")

    @property
    def corrected(self) -> bool:
        """False for a run that began under the first readers, which must get the same pairs."""
        return self.options.reader_version > 1

    def skip(self, what: str, line: int) -> None:
        """Count something that gives no pair."""
        self._skipped[what] += 1
        if self._skipped[what] <= _LINES_NAMED:
            self._skipped_lines.setdefault(what, []).append(line)

    def warnings(self) -> list[str]:
        """The doubts, and a sentence for each kind of thing that was skipped."""
        return self.doubts + [
            f"Skipped {what}: {count:,} ({line_list(self._skipped_lines[what], count)})."
            for what, count in self._skipped.items()
        ]

    def bad_row(self, line: int, problem: str) -> None:
        """Refuse the file for this row, unless the user chose to skip such rows."""
        if not self.options.skip_bad_rows:
            raise UserError(
                f"{self.name}, line {line}: {problem} Mend it, or give --skip-bad-rows."
            )
        self.skip("bad rows", line)

    def pair(self, source: Any, target: Any, line: int) -> Pair | None:
        """The pair for two typed values, or None for a bad row. A missing value is empty text."""
        texts, kinds = [], (str, int, float, *[bool] * self.labelled)
        for value in (source, target):
            if value is not None and type(value) not in kinds:
                self.bad_row(line, f"{value!r:.60} is not text.")
                return None
            # Data frames write a missing value as NaN, which alone differs from itself.
            text = "" if value is None or value != value else str(value)
            if len(text) > LONGEST_LINE:
                raise too_long(self.name, line)
            texts.append(text.lstrip(BYTE_ORDER_MARK))
        return Pair(texts[0], texts[1], line)


def line_list(lines: list[int], count: int) -> str:
    """The first few of `count` line numbers, in words."""
    more = ", ..." if count > len(lines) else ""
    return f"line{'s' if count > 1 else ''} {', '.join(map(str, lines))}{more}"
