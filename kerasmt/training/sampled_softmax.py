"""Samples of the vocabulary, whose weighted sum stands in for the softmax's normaliser."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

DRAWS = 64
# Below this many tokens the output layer is cheap, and a sample would only add noise.
FEWEST_CANDIDATES = 2048


class Candidates(NamedTuple):
    """Distinct token ids, each weighted by one over its chance of being drawn: [candidates]."""

    ids: tf.Tensor
    weights: tf.Tensor


class CandidateSampler:
    """`DRAWS` fixed samples of `size` tokens. Over all of them, each token's weights average 1.

    A token's chance grows with a `power` of its frequency, so common tokens are in every sample.
    A token's score is only pushed down when it is drawn, so a low power serves rare ones better.
    """

    def __init__(self, frequencies: np.ndarray, size: int, power: float = 1.0) -> None:
        appearances = _appearances((frequencies + 1.0) ** power, size)
        # A token's slots are adjacent and at most DRAWS, so no draw gets two of them.
        slots = np.repeat(np.arange(len(frequencies), dtype=np.int32), appearances)
        # Arrays would be copied into every traced step, while tensors are only referred to.
        self._ids = tf.constant(slots.reshape(size, DRAWS).T)
        self._weights = tf.constant(DRAWS / appearances, tf.float32)

    def draw(self, number: tf.Tensor) -> Candidates:
        """The sample that any whole number picks."""
        ids = tf.gather(self._ids, tf.cast(number, tf.int32) % DRAWS)
        return Candidates(ids, tf.gather(self._weights, ids))


def sampler_for(frequencies: np.ndarray, share: float, power: float) -> CandidateSampler | None:
    """A sampler of this share of the vocabulary, or None if that is all of it."""
    size = max(round(share * len(frequencies)), FEWEST_CANDIDATES)
    return CandidateSampler(frequencies, size, power) if size < len(frequencies) else None


def _appearances(votes: np.ndarray, size: int) -> np.ndarray:
    """How many draws hold each token: from 1 to DRAWS, and `size` * DRAWS in all.

    Beyond each token's first, the slots go to the highest quotients, as seats do under D'Hondt.
    """
    quotients = votes[:, None] / np.arange(2, DRAWS + 1)
    won = np.argsort(-quotients, axis=None, kind="stable")[: size * DRAWS - len(votes)]
    return 1 + np.bincount(won // (DRAWS - 1), minlength=len(votes))
