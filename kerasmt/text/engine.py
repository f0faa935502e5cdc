"""Group sentences of similar length, and put the results back in order."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Result = TypeVar("Result")


def in_batches(
    run: Callable[[list[int]], Sequence[Result]],
    lengths: Sequence[int],
    batch_size: int,
    batch_tokens: int,
) -> list[Result]:
    """Call `run` on batches of indices into `lengths`, and return one result for each index.

    A batch has at most `batch_size` items and, unless it is one item, `batch_tokens` with padding.
    """
    results: dict[int, Result] = {}
    for batch in _batches(lengths, batch_size, batch_tokens):
        results.update(zip(batch, run(batch), strict=True))
    return [results[index] for index in range(len(lengths))]


def _batches(lengths: Sequence[int], batch_size: int, batch_tokens: int) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) == batch_size or (len(batch) + 1) * lengths[index] > batch_tokens):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
