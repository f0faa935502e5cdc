"""Stored translations, which come back in place of the model's."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Self

from kerasmt.config.data import ReadingConfig
from kerasmt.data.files import snapshot
from kerasmt.data.parallel.filtering import Corpus
from kerasmt.errors import UserError

File = str | PathLike[str]

# The soft hyphen, zero-width spaces and direction marks. ZWJ and ZWNJ are part of a spelling.
_INVISIBLE = re.compile("[\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_SPACES = re.compile(r"[^\S\n]+")


class Memory:
    """Segments and their translations. Of several for one segment, the last counts."""

    def __init__(self, pairs: Mapping[str, str] | Iterable[tuple[str, str]] = ()) -> None:
        pairs = pairs.items() if isinstance(pairs, Mapping) else pairs
        self._exact = {s: t for s, t in pairs if s.strip() and t.strip()}
        self._respelled = {
            key: target for source, target in self._exact.items() if (key := _key(source)) != source
        }

    @classmethod
    @snapshot()
    def read(cls, files: File | Sequence[File], languages: Sequence[str] = ()) -> Self:
        """Read a corpus, uncleaned. `languages` pick the sides where it names its own."""
        names = tuple(map(str, [files] if isinstance(files, str | PathLike) else files))
        try:
            corpus = Corpus(names, ReadingConfig()).in_languages([tuple(languages)], "the model's")
            memory = cls((source, target) for source, target, _ in corpus.all_pairs())
        except UserError as error:
            raise UserError(
                f"{error} (A memory has no reading options of its own. To use some, convert it: "
                "kerasmt corpus FILE OPTIONS --dump > memory.jsonl)"
            ) from None
        if not len(memory):
            raise UserError(f"{corpus.name} holds no translated segment.")
        return memory

    def __len__(self) -> int:
        return len(self._exact)

    def get(self, segment: str) -> str | None:
        """The stored translation, or None.

        Failing an exact match, spacing, invisible marks and Unicode form are ignored. The
        translation then takes the white space that is around the segment.
        """
        if segment in self._exact:
            return self._exact[segment]
        core, key = segment.strip(), _key(segment)
        target = self._exact.get(core) or self._exact.get(key) or self._respelled.get(key)
        if target is None or not key:
            return None
        before, _, after = segment.partition(core)
        return before + target.strip() + after


def _key(text: str) -> str:
    text = _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).replace("\r\n", "\n")
    return _SPACES.sub(" ", text).strip()
