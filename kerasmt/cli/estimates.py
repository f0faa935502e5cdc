"""A quality estimate as one line, for a file or for a terminal."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from colorama import Back, Fore, Style

from kerasmt.api.predictors import QualityEstimate

_GAP_MARK = "‸"


def plain_line(estimate: QualityEstimate, source: str, translation: str) -> str:
    """The score, a line of `.tags` and a line of `.source_tags`. What is unknown is empty."""
    tags = _interleaved(estimate.gap_tags or (), estimate.target_tags or ())
    return "\t".join([_score(estimate), " ".join(tags), " ".join(estimate.source_tags or ())])


def coloured_line(estimate: QualityEstimate, source: str, translation: str) -> str:
    """The score, the translation and the source, with the doubtful words and gaps in colour."""
    words = _painted(translation, estimate.target_tags, Fore.RED + Style.BRIGHT)
    mark = Back.RED + _GAP_MARK + Style.RESET_ALL
    gaps = [mark if tag == "BAD" else "" for tag in estimate.gap_tags or ()]
    sources = _painted(source, estimate.source_tags, Fore.YELLOW)
    return "\t".join([_score(estimate), " ".join(_interleaved(gaps, words)), " ".join(sources)])


def _score(estimate: QualityEstimate) -> str:
    """A model that learned only tags is scored by their share of BAD, which is akin to HTER."""
    if estimate.score is not None:
        return f"{estimate.score:.4f}"
    tags = list(estimate.target_tags or estimate.source_tags or ["OK"])
    return f"{tags.count('BAD') / len(tags):.4f}"


def _painted(text: str, tags: Sequence[str] | None, style: str) -> list[str]:
    words = zip_longest(text.split(), tags or ())
    return [style + word + Style.RESET_ALL if tag == "BAD" else word for word, tag in words]


def _interleaved(gaps: Sequence[str], words: Sequence[str]) -> list[str]:
    return [part for part in chain.from_iterable(zip_longest(gaps, words)) if part]
