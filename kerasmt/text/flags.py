"""What is wrong or doubtful about a translation, and a summary of it for a whole input."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from kerasmt.data.readers.reading import line_list

_LINES_NAMED = 5

logger = logging.getLogger("kerasmt")


@dataclass(frozen=True)
class Flag:
    """A reason to look at a translation."""

    kind: str
    """A word that programs can rely on."""
    message: str


SPLIT = Flag("split", "passed --max-source-length, and were translated in pieces")
MARKUP_LOST = Flag("markup", "lost a tag or placeholder of their source")
CUT_SHORT = Flag("length", "reached the length limit (see --max-length-ratio)")
FAILED = Flag("failed", "have no translation, as the model's scores are not finite")


class FlagSummary:
    """Counts the flags of one input's lines, in constant memory."""

    def __init__(self) -> None:
        self.lines = 0
        self._counts: Counter[Flag] = Counter()
        self._first_lines: dict[Flag, list[int]] = defaultdict(list)

    def add(self, flags: Iterable[Flag]) -> None:
        """Count the next line."""
        self.lines += 1
        for flag in flags:
            self._counts[flag] += 1
            if self._counts[flag] <= _LINES_NAMED:
                self._first_lines[flag].append(self.lines)

    def log(self) -> None:
        """Warn once of each flag."""
        for flag, count in self._counts.items():
            named = line_list(self._first_lines[flag], count).removesuffix(".")
            logger.warning("%d of %d lines %s: %s.", count, self.lines, flag.message, named)
