"""Take input in groups as it comes: many lines from a file, one from a person or a program."""

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")

BATCHES_AT_ONCE = 16
"""Input is sorted by length within groups of this many batches, to waste little on padding."""

# A pause in the input this long, in seconds, means that its writer may be waiting for an answer.
_PAUSE = 0.02
_FINISHED = object()


def as_available(items: Iterable[Item], most: int) -> Iterator[list[Item]]:
    """Lists of up to `most` items, never waiting long for more than the first of each.

    At most `most` further items are read ahead. An error in reading is raised after the items
    before it have been yielded.
    """
    waiting: queue.Queue[Any] = queue.Queue(most)
    errors: list[Exception] = []

    def read() -> None:
        try:
            for item in items:
                waiting.put(item)
        except Exception as error:
            errors.append(error)
        waiting.put(_FINISHED)

    threading.Thread(target=read, name="kerasmt-input", daemon=True).start()
    finished = False
    while not finished:
        group = _take(waiting, most)
        if finished := group[-1] is _FINISHED:
            group.pop()
        if group:
            yield group
    if errors:
        raise errors[0]


def _take(waiting: queue.Queue[Any], most: int) -> list[Any]:
    group = [waiting.get()]
    while len(group) < most and group[-1] is not _FINISHED:
        try:
            group.append(waiting.get(timeout=_PAUSE))
        except queue.Empty:
            break
    return group
