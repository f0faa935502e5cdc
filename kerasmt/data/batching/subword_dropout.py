"""Subword dropout on stored ids, so that no text has to be read or encoded again."""

import numpy as np

from kerasmt.data.batching.store import Sequences
from kerasmt.data.tokenization.tokenizer import Tokenizer


class SubwordDropout:
    """Splits each piece into two shorter ones with some probability, and so on with each half.

    For BPE this undoes merges, as BPE-dropout (Provilkov et al. 2020) leaves them out.
    """

    def __init__(self, tokenizer: Tokenizer, probability: float) -> None:
        self._halves, self._probability = _halves(tokenizer), probability

    def __call__(self, whole: Sequences, longest: int, random: np.random.Generator) -> Sequences:
        """Other ids for the same texts. A text that would pass `longest` keeps its own."""
        tokens, offsets = whole.tokens.astype(np.int32), whole.offsets
        candidates = np.arange(len(tokens))
        while len(candidates):
            is_drawn = random.random(len(candidates)) < self._probability
            places = candidates[is_drawn & (self._halves[tokens[candidates], 0] >= 0)]
            tokens[places], second = self._halves[tokens[places]].T
            tokens = np.insert(tokens, places + 1, second)
            offsets = offsets + np.searchsorted(places, offsets)
            candidates = ((places + np.arange(len(places)))[:, None] + [0, 1]).ravel()
        both = Sequences(
            np.concatenate([tokens, whole.tokens]), np.r_[offsets, offsets[-1] + whole.offsets[1:]]
        )
        return both.take(np.arange(len(whole)) + len(whole) * (np.diff(offsets) > longest))


def _halves(tokenizer: Tokenizer) -> np.ndarray:
    """[pieces, 2]: the two earliest pieces that spell each piece, or -1 if none do."""
    ids = {piece: id_ for id_, piece in enumerate(tokenizer.pieces)}
    halves = np.full((len(tokenizer), 2), -1, np.int32)
    for piece, id_ in ids.items():
        cuts = ((piece[:at], piece[at:]) for at in range(1, len(piece)))
        known = [(ids[left], ids[right]) for left, right in cuts if left in ids and right in ids]
        if known:
            pair = min(known, key=max)
            whole, split = tokenizer.decode([[id_], pair])
            if whole == split:  # The name of a tag or a byte is not its text.
                halves[id_] = pair
    return halves
