"""Recognising a sentence again, whatever its case, spacing, punctuation and Unicode form."""

import unicodedata
from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path
from typing import Self

import numpy as np

from kerasmt.errors import UserError


class _Significant(dict[int, int | None]):
    """A table for `str.translate` that deletes punctuation, spaces and control characters."""

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        self[code] = None if category[0] in "PZ" or category in ("Cc", "Cf") else code
        return self[code]


_SIGNIFICANT = _Significant()


def hashes(texts: Iterable[str]) -> np.ndarray:
    """A 64-bit hash of each text, the same on every machine."""
    digests = [blake2b(text.encode(), digest_size=8).digest() for text in texts]
    return np.frombuffer(b"".join(digests), "<u8")


def source_keys(sources: Iterable[str]) -> np.ndarray:
    """A hash of each source that ignores case, spacing and punctuation.

    Runs store these, so the definition cannot change.
    """
    return hashes(
        unicodedata.normalize("NFKC", source).casefold().translate(_SIGNIFICANT)
        for source in sources
    )


class SeenSources:
    """The sources that a model was trained on, as sorted keys with no text."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = keys

    def count(self, sources: Iterable[str]) -> int:
        """How many of `sources` were seen."""
        return int(contains(self._keys, source_keys(sources)).sum())

    def __or__(self, other: Self) -> Self:
        return type(self)(distinct(np.concatenate([self._keys, other._keys])))

    def save(self, path: str | Path) -> None:
        """Write the keys as a NumPy file."""
        with Path(path).open("wb") as file:
            np.save(file, self._keys)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Map what `save` wrote into memory."""
        try:
            return cls(np.load(path, mmap_mode="r"))
        except (OSError, ValueError, EOFError) as error:
            raise UserError(f"Cannot read {path}: {error}") from error


def distinct(keys: np.ndarray) -> np.ndarray:
    """The keys in order, each once. `np.unique` hashes, which is far slower on millions."""
    keys = np.sort(keys)
    return keys[np.r_[True, keys[1:] != keys[:-1]]] if len(keys) else keys


def contains(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Whether each of `keys` is among `sorted_keys`."""
    if not len(sorted_keys):
        return np.zeros(len(keys), bool)
    places = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return sorted_keys[places] == keys
