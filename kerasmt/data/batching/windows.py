"""Batches of windows into one long run of tokens."""

from collections.abc import Iterator, Sequence

import numpy as np

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Tokens, the tokens that follow them, and weights: each [rows, block size]."""


class RandomWindows:
    """Training batches. An epoch tiles the text from a random offset and shuffles the tiles.

    So each token comes about once an epoch, at a new place in its window. Independent draws would
    miss a third of them.
    """

    def __init__(self, ids: np.ndarray, block_size: int, rows: int, seed: int) -> None:
        self._ids, self._block_size, self._rows, self._seed = ids, block_size, rows, seed

    def __len__(self) -> int:
        return -(-(len(self._ids) - 1) // (self._rows * self._block_size))

    def __call__(self, epoch: int) -> Iterator[Batch]:
        return (batch for batch, _ in self.seek(epoch))

    def seek(self, epoch: int, position: Sequence[int] = ()) -> Iterator[tuple[Batch, list[int]]]:
        """The rest of an epoch from `position`: each batch, with the position after it."""
        random = np.random.default_rng([self._seed, 2, epoch])
        choices = max(1, len(self._ids) - self._block_size)
        tiles = np.arange(len(self) * self._rows) * self._block_size
        starts = random.permutation((random.integers(choices) + tiles) % choices)
        for number in range(position[0] if position else 0, len(self)):
            chosen = starts[number * self._rows : (number + 1) * self._rows]
            yield _batch(self._ids, chosen, self._block_size), [number + 1]


class TiledWindows:
    """Evaluation batches that predict each token once, or `most` batches spread over the text."""

    def __init__(self, ids: np.ndarray, block_size: int, rows: int, most: int | None) -> None:
        self._ids, self._block_size, self._rows = ids, block_size, rows
        starts = np.arange(0, len(ids) - 1, block_size)
        self.is_whole = most is None or len(starts) <= most * rows
        if most is not None and not self.is_whole:
            starts = starts[np.linspace(0, len(starts) - 1, most * rows).astype(int)]
        self._starts = starts

    def __iter__(self) -> Iterator[Batch]:
        for first in range(0, len(self._starts), self._rows):
            yield _batch(self._ids, self._starts[first : first + self._rows], self._block_size)


def _batch(ids: np.ndarray, starts: np.ndarray, block_size: int) -> Batch:
    places = starts[:, None] + np.arange(block_size + 1)
    window = ids[np.minimum(places, len(ids) - 1)].astype(np.int32)
    return window[:, :-1], window[:, 1:], (places[:, 1:] < len(ids)).astype(np.float32)
