"""Sequences of ids laid end to end, in memory or mapped from disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Sequences:
    """Sequence `i` is `tokens[offsets[i] : offsets[i + 1]]`."""

    tokens: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> Self:
        """Lay lists of ids end to end."""
        offsets = _offsets(np.fromiter(map(len, sequences), np.int64, len(sequences)))
        return cls(np.fromiter(chain.from_iterable(sequences), np.int32, offsets[-1]), offsets)

    @classmethod
    def open(cls, stem: Path, vocabulary_size: int) -> Self:
        """Map what a `SequenceWriter` wrote into memory."""
        offsets = np.memmap(stem.with_suffix(".offsets"), "<i8", "r")
        kind = _token_type(vocabulary_size)
        if not offsets[-1]:  # An empty file cannot be mapped.
            return cls(np.zeros(0, kind), np.asarray(offsets))
        tokens = np.memmap(stem.with_suffix(".tokens"), kind, "r", shape=int(offsets[-1]))
        return cls(np.asarray(tokens), np.asarray(offsets))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def lengths(self, indices: np.ndarray | None = None) -> np.ndarray:
        """The lengths of the chosen sequences, or of all."""
        if indices is None:
            return np.diff(self.offsets)
        return self.offsets[indices + 1] - self.offsets[indices]

    def split(self) -> list[np.ndarray]:
        return np.split(self.tokens, self.offsets[1:-1])

    def take(self, indices: np.ndarray) -> "Sequences":
        """The chosen sequences, copied into memory."""
        lengths = self.lengths(indices)
        return Sequences(self.tokens[ranges(self.offsets[indices], lengths)], _offsets(lengths))


class SequenceWriter:
    """Appends sequences to two files, and counts how often each id occurs."""

    def __init__(self, stem: Path, vocabulary_size: int) -> None:
        self._stem = stem
        self._written = 0
        self.frequencies = np.zeros(vocabulary_size, np.int64)
        stem.with_suffix(".offsets").write_bytes(np.zeros(1, "<i8").tobytes())

    def append(self, sequences: Sequences) -> None:
        """Add sequences after those written so far."""
        with self._stem.with_suffix(".tokens").open("ab") as file:
            file.write(sequences.tokens.astype(_token_type(len(self.frequencies))).tobytes())
        with self._stem.with_suffix(".offsets").open("ab") as file:
            file.write((sequences.offsets[1:] + self._written).astype("<i8").tobytes())
        self._written += len(sequences.tokens)
        self.frequencies += np.bincount(sequences.tokens, minlength=len(self.frequencies))


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each start and length, end to end."""
    offsets = _offsets(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def _token_type(vocabulary_size: int) -> str:
    return "<u2" if vocabulary_size <= 1 << 16 else "<i4"
