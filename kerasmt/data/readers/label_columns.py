"""Telling which column of a table holds the text, and which its label."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from kerasmt.data.readers.reading import Reading
from kerasmt.errors import UserError

_TEXT_WORDS = "text texts sentence review content body message tweet document comment question"
_TEXT_WORDS += " utterance title headline description abstract phrase input source"
_LABEL_WORDS = "label labels class category target sentiment polarity tag topic intent emotion"
_LABEL_WORDS += " rating stars gold y"
_TEXTS, _LABELS = set(_TEXT_WORDS.split()), set(_LABEL_WORDS.split())
_PLAINEST = (["text"], ["sentence"], ["label"])
_ROWS_TO_DOUBT_A_HEADER = 10


def names_text_and_label(cells: Sequence[str]) -> bool:
    """Whether a row reads like the names of such columns."""
    labels, texts = _named(cells, _LABELS, "label"), _named(cells, _TEXTS, "text")
    plain = any(_words(cell) in _PLAINEST for cell in cells) and sum(map(bool, cells)) > 1
    return plain or any(label != text for label in labels for text in texts)


def named_columns(
    names: Sequence[str], values: Sequence[Sequence[str]], reading: Reading
) -> tuple[int, int]:
    """The text's and the label's index. `values` has each column's first cells."""
    useful = _useful(names, values)
    if len(useful) < 2 <= len(names):
        empty = next(name for name, cells in zip(names, values, strict=True) if not cells)
        raise UserError(f"The column {empty!r} of {reading.name} is empty. Give texts and labels.")
    labels = [index for index in _named(names, _LABELS, "label") if index in useful]
    texts = [i for i in _named(names, _TEXTS, "text") if i in useful and i not in labels]
    texts = texts or [index for index in useful if index not in labels]
    labels = labels or [index for index in useful if index not in texts]
    if len(texts) == len(labels) == 1:
        others = [values[index] for index in useful if index not in (*texts, *labels)]
        if not _has_rival(names[texts[0]], values[texts[0]], names[labels[0]], others):
            return texts[0], labels[0]
    if len(useful) == 2:
        return _by_content(useful, values)
    raise _unclear(reading, f"from: {', '.join(name[:40] for name in names if name)}")


def unnamed_columns(rows: Sequence[Sequence[str]], line: int, reading: Reading) -> tuple[int, int]:
    """The same for rows without a header, the first of which is on `line`."""
    values = [[cell for cell in column if cell] for column in zip(*rows, strict=False)]
    useful, start = _useful([""] * len(values), values), " | ".join(rows[0])
    if len(useful) != 2:
        raise _unclear(reading, f"by number from 1. It starts: {start:.200}")
    text, label = _by_content(useful, values)
    alone = [name for name, count in Counter(values[label]).items() if count == 1]
    stands_out = len(alone) == 1 and len(rows) >= _ROWS_TO_DOUBT_A_HEADER
    reads_like_names = _named(rows[0], _TEXTS | _LABELS, "label")
    odd_start = rows[0][label] in alone and (stands_out or reads_like_names)
    if odd_start and reading.options.header is None:
        raise UserError(
            f"{reading.name}, line {line}: this may be a header, since no other row nearby has "
            f"its label: {start:.200}. Give --header, or --no-header if it is an example."
        )
    return text, label


def _named(names: Sequence[str], known: set[str], best: str) -> list[int]:
    """The columns with a known name. The plainest name beats the others."""
    words = list(map(_words, names))
    exact = [index for index, own in enumerate(words) if own == [best]]
    return exact or [i for i, own in enumerate(words) if len(own) <= 2 and known & set(own)]


def _useful(names: Sequence[str], values: Sequence[Sequence[str]]) -> list[int]:
    """The columns that are filled, less any that only identify the rows."""
    filled = [index for index, cells in enumerate(values) if cells]

    def identifies(index: int) -> bool:
        cells = values[index]
        numbers_rows = len(set(cells)) == len(cells) and all(map(str.isdecimal, cells))
        return numbers_rows or _words(names[index])[-1:] == ["id"]

    kept = [index for index in filled if not identifies(index)]
    return kept if len(kept) >= 2 else filled


def _has_rival(
    text_name: str, texts: Sequence[str], label_name: str, others: Sequence[Sequence[str]]
) -> bool:
    """Whether a name such as "source" or "target user" may stand for something else."""
    length = fmean(map(len, texts))
    longer = any(fmean(map(len, cells)) > 2 * length for cells in others)
    repeating = any(1 < len(set(cells)) <= len(cells) / 2 for cells in others)
    return (longer and _words(text_name) != ["text"]) or (repeating and len(_words(label_name)) > 1)


def _by_content(two: Sequence[int], values: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Labels repeat; and where too few rows show that, they are the shorter."""
    label, text = sorted(two, key=lambda i: (len(set(values[i])), fmean(map(len, values[i]))))
    return text, label


def _unclear(reading: Reading, choices: str) -> UserError:
    return UserError(
        f"{reading.name} does not say which columns hold the text and the label. "
        f"Give --columns TEXT LABEL, {choices}"
    )


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
