"""Which pairs make up an epoch, where corpora have sampling weights."""

from collections.abc import Sequence

import numpy as np


def quotas(sizes: Sequence[int], weights: Sequence[float | None]) -> list[int]:
    """How many pairs each corpus gives to an epoch.

    With no weights, all of its own. Otherwise the corpora's total is shared out by weight, and a
    missing weight counts as 1.
    """
    if all(weight is None for weight in weights):
        return list(sizes)
    shares = [1.0 if weight is None else weight for weight in weights]
    return [max(1, round(sum(sizes) * share / sum(shares))) for share in shares]


def epoch_pairs(sizes: Sequence[int], quotas: Sequence[int], seed: int, epoch: int) -> np.ndarray:
    """An epoch's pairs, not yet shuffled, numbered through the corpora laid end to end.

    Each corpus is an endless series of passes, each in a seeded order of its own, and an epoch
    takes the next quota from it. So no pair comes again before all others of its corpus have come.
    """
    parts, first = [], 0
    for corpus, (size, quota) in enumerate(zip(sizes, quotas, strict=True)):
        start, stop = epoch * quota, (epoch + 1) * quota
        for lap in range(start // size, -(-stop // size)):
            low, high = max(start - lap * size, 0), min(stop - lap * size, size)
            if high - low == size:
                parts.append(np.arange(first, first + size))
            else:
                order = np.random.default_rng([seed, 0, corpus, lap]).permutation(size)
                parts.append(first + order[low:high])
        first += size
    return np.concatenate(parts)
