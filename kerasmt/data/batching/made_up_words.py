"""Made-up words on both sides of training pairs, which teach a model to copy what it does not know.

A small corpus has too few names and loanwords for that, so its model drops them or invents others.
"""

import numpy as np

from kerasmt.data.batching.store import Sequences, ranges
from kerasmt.data.tokenization.tokenizer import Tokenizer

_WORD_START = "▁"
_MOST_PIECES = 8


class MadeUpWords:
    """Puts one before each source word with some probability, and as far into the target.

    Each joins the first half of a source word to the second half of another, so it looks like the
    source language. Both sides must have this `tokenizer`.
    """

    def __init__(self, tokenizer: Tokenizer, probability: float) -> None:
        self._begins = np.array([piece.startswith(_WORD_START) for piece in tokenizer.pieces])
        self._goes_on = np.array([piece.isalpha() for piece in tokenizer.pieces])
        self._probability = probability

    def __call__(
        self, source: Sequences, target: Sequences, longest: int, random: np.random.Generator
    ) -> tuple[Sequences, Sequences]:
        """The pairs with the words put in. A pair that would pass `longest` gets none."""
        starts = np.flatnonzero(self._begins[source.tokens])
        places = starts[random.random(len(starts)) < self._probability]
        words = self._words(source.tokens, starts, len(places), random)
        target_starts = np.flatnonzero(self._begins[target.tokens])
        if words is None or not len(target_starts):
            return source, target
        pairs = _holding(source, places)
        share = (places - source.offsets[pairs]) / source.lengths(pairs)
        level = target.offsets[pairs] + share * target.lengths(pairs)
        target_places = target_starts[np.searchsorted(target_starts, level, side="right") - 1]

        added = np.bincount(pairs, words.lengths(), len(source))
        fits = np.maximum(source.lengths(), target.lengths()) + added <= longest
        is_inside = _holding(target, target_places) == pairs
        kept = np.flatnonzero(fits[pairs] & is_inside)
        words = words.take(kept)
        return _inserted(source, places[kept], words), _inserted(target, target_places[kept], words)

    def _words(
        self, tokens: np.ndarray, starts: np.ndarray, count: int, random: np.random.Generator
    ) -> Sequences | None:
        """None if no word has several pieces."""
        breaks = np.append(np.flatnonzero(~self._goes_on[tokens]), len(tokens))
        lengths = breaks[np.searchsorted(breaks, starts, side="right")] - starts
        usable = np.flatnonzero((lengths > 1) & (lengths <= _MOST_PIECES))
        if not len(usable):
            return None
        heads, tails = random.choice(usable, (2, count))
        halves = (lengths + 1) // 2
        firsts = np.stack([starts[heads], starts[tails] + halves[tails]], axis=1)
        sizes = np.stack([halves[heads], lengths[tails] - halves[tails]], axis=1)
        offsets = np.r_[0, np.cumsum(sizes.sum(axis=1))]
        return Sequences(tokens[ranges(firsts.ravel(), sizes.ravel())], offsets)


def _holding(side: Sequences, places: np.ndarray) -> np.ndarray:
    """The number of the sequence that each place lies in."""
    return np.searchsorted(side.offsets, places, side="right") - 1


def _inserted(side: Sequences, places: np.ndarray, words: Sequences) -> Sequences:
    """Each word goes before the token at its place. The places ascend."""
    before = np.repeat(places, words.lengths())
    offsets = side.offsets + np.searchsorted(before, side.offsets)
    return Sequences(np.insert(side.tokens, before, words.tokens), offsets)
