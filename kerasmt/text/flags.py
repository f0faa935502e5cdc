"""Tell the user about the lines whose translations deserve a look."""

import logging
import math
from dataclasses import dataclass, field

from kerasmt.data.placeholders import placeholders
from kerasmt.text.raw import LineResult

_LINES_NAMED = 5

logger = logging.getLogger("kerasmt")


@dataclass
class _Tally:
    """A count of lines, and the first few of their numbers."""

    what: str
    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, number: int) -> None:
        self.count += 1
        if self.count <= _LINES_NAMED:
            self.first.append(number)


class Audit:
    """Checks each line of one input, in order and in constant memory."""

    def __init__(self) -> None:
        self.lines = 0
        self._lost = _Tally("lost a tag or placeholder of their source")
        self._cut = _Tally("reached the length limit (see --max-length-ratio)")
        self._failed = _Tally("have no translation, as the model's scores are not finite")

    def check(self, line: str, result: LineResult) -> None:
        """Note what is wrong with the next line's best translation."""
        self.lines += 1
        best = result.translations[0]
        if result.pieces > 1:
            logger.warning(
                "Line %d is longer than --max-source-length, and was translated in %d pieces.",
                self.lines,
                result.pieces,
            )
        if placeholders(line) - placeholders(best.text):
            self._lost.add(self.lines)
        if result.cut_short:
            self._cut.add(self.lines)
        if not math.isfinite(best.score):
            self._failed.add(self.lines)

    def report(self) -> None:
        """Warn once for each kind of fault that was found."""
        for tally in (self._lost, self._cut, self._failed):
            if tally.count:
                more = ", ..." if tally.count > len(tally.first) else "."
                named = ("line " if tally.count == 1 else "lines ") + ", ".join(
                    map(str, tally.first)
                )
                logger.warning(
                    "%d of %d lines %s: %s%s", tally.count, self.lines, tally.what, named, more
                )
