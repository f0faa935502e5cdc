"""A language model's corpus: one long run of tokens, from text or from an array of ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kerasmt.data.files import local_file, plain_name
from kerasmt.data.tokenization.text_tokenizer import LINE_BREAK, TextTokenizer, read_text
from kerasmt.errors import UserError

Content = str | np.ndarray
_IDS_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class RunningText:
    """Every id but the first is predicted."""

    ids: np.ndarray
    characters: int | None
    """The length of the text; None if only its ids are known."""

    @classmethod
    def of(cls, content: Content, tokenizer: TextTokenizer | None, size: int, name: str) -> Self:
        """Text starts after a line break, so that its first token is predicted too."""
        if isinstance(content, str):
            if tokenizer is None:
                raise UserError(f"{name} is text, but this model knows only ids. Give a .npy file.")
            found = cls(np.insert(tokenizer.encode(content), 0, LINE_BREAK), len(content))
        else:
            found = cls(content, None)
        if len(found.ids) < 2:
            raise UserError(f"{name} is too short: it has no token to predict.")
        if found.ids.max() >= size:
            raise UserError(
                f"{name} holds the id {found.ids.max()}, but the model has {size} tokens. "
                "Train with a higher --lm.vocabulary-size."
            )
        return found

    @property
    def tokens(self) -> int:
        return len(self.ids) - 1

    def frequencies(self, size: int) -> np.ndarray:
        """How often each id occurs."""
        parts = np.array_split(self.ids, 1 + len(self.ids) // _IDS_AT_ONCE)
        return np.sum([np.bincount(part.astype(np.int64), minlength=size) for part in parts], 0)


def read_content(files: Sequence[str], encoding: str) -> Content:
    """The text of one file, or the ids of a `.npy` file, which stay on disk."""
    if len(files) != 1:
        raise UserError(
            f"A language model reads one file, not {' and '.join(files)}. Join them into one."
        )
    if plain_name(files[0]).suffix != ".npy":
        text = read_text(files[0], encoding)
        if not text.strip():
            raise UserError(f"{files[0]} holds no text.")
        return text
    try:
        return checked_ids(np.load(local_file(files[0]), mmap_mode="r"), files[0])
    except (ValueError, EOFError):
        raise UserError(f"{files[0]} is not an uncompressed array from numpy.save.") from None


def checked_ids(ids: np.ndarray, name: str) -> np.ndarray:
    if ids.ndim != 1 or not len(ids) or ids.dtype.kind not in "iu" or ids.min() < 0:
        raise UserError(
            f"{name} should be one row of whole numbers from 0. "
            f"It has shape {list(ids.shape)} and type {ids.dtype}."
        )
    return ids
