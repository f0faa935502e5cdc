"""What the readers of all glossary formats share."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from kerasmt.data import languages

_DEPRECATED = re.compile(
    r"deprecated|superseded|obsolete|forbidden|prohibited|rejected|not ?recommended|do ?not ?use"
    r"|verboten|veraltet|abgelehnt|interdit"
)


class Status(IntEnum):
    """How welcome a term is, the most welcome first."""

    PREFERRED = 0
    ADMITTED = 1
    DEPRECATED = 2

    @classmethod
    def among(cls, notes: Iterable[str]) -> "Status":
        """The status that notes such as `Preferred` or `deprecatedTerm-admn-sts` give."""
        status = cls.ADMITTED
        for note in map(str.casefold, notes):
            if _DEPRECATED.match(note):
                return cls.DEPRECATED
            if note.startswith(("preferred", "bevorzugt")):
                status = cls.PREFERRED
        return status


class Entry(NamedTuple):
    """A term, one translation of it, and that translation's status."""

    source: str
    target: str
    status: Status = Status.ADMITTED


def as_specific_as(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The wanted languages, less any region that the file lacks: `en` serves an `en-US` model."""
    return [
        one if any(languages.matches(one, name) for name in names) else languages.subtags(one)[0]
        for one in wanted
    ]
