"""Join the texts of many requests into batches, so that the model runs once for all of them."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")

BATCH_CHARACTERS = 8000
"""The most text in one call of the model, unless it is a single text. About 100 sentences."""
PATIENCE = 0.02
"""The most seconds that a batch waits for more requests, counted once for the whole batch."""

# Even an empty text takes some work, so that a list of them must not count as nothing.
_CHARACTERS_FOR_EACH_TEXT = 10


class _Share(NamedTuple):
    """The texts that one request puts in one batch."""

    run: Callable[[list[str]], Sequence[Any]]
    texts: list[str]
    answer: asyncio.Future[Sequence[Any]]


class Batcher:
    """A queue, and one thread that runs its batches. Only the event loop's thread may use it.

    A request has one share in the queue at a time, so long requests take turns with the others.
    """

    def __init__(self) -> None:
        self._waiting: list[_Share] = []
        self._arrived = asyncio.Event()
        self._expected = 0
        self._thread = ThreadPoolExecutor(1, "kerasmt-batches")
        self._worker: asyncio.Task[None] | None = None

    async def results(
        self, run: Callable[[list[str]], Sequence[Result]], texts: Iterable[str]
    ) -> AsyncIterator[dict[str, Result]]:
        """What `run` makes of each text, one batch's worth at a time.

        Requests share a batch if their `run`s are equal. To stop iterating drops the rest.
        """
        self._worker = self._worker or asyncio.create_task(self._work())
        for group in _groups(texts):
            answer = asyncio.get_running_loop().create_future()
            self._waiting.append(_Share(run, group, answer))
            self._arrived.set()
            yield dict(zip(group, await answer, strict=True))

    async def _work(self) -> None:
        while True:
            await self._wait_for(1)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    await self._wait_for(self._expected)
            await self._answer(self._take())

    async def _wait_for(self, shares: int) -> None:
        while len(self._waiting) < shares:
            self._arrived.clear()
            await self._arrived.wait()

    def _take(self) -> list[_Share]:
        """The oldest share, and those that can join it."""
        oldest, *others = self._waiting
        batch, self._waiting = [oldest], []
        room = BATCH_CHARACTERS - _size(oldest.texts)
        for share in others:
            if share.run == oldest.run and (size := _size(share.texts)) <= room:
                batch.append(share)
                room -= size
            else:
                self._waiting.append(share)
        return batch

    async def _answer(self, batch: list[_Share]) -> None:
        outcomes = await asyncio.wrap_future(self._thread.submit(_outcomes, batch))
        # Clients that were just answered tend to ask again at once, so the next batch waits for
        # that many, and no more. A lone client therefore never waits.
        self._expected = len(batch) + len(self._waiting)
        for share, outcome in zip(batch, outcomes, strict=True):
            if share.answer.cancelled():
                continue
            if isinstance(outcome, Exception):
                share.answer.set_exception(outcome)
            else:
                share.answer.set_result(outcome)


def _outcomes(batch: list[_Share]) -> list[Sequence[Any] | Exception]:
    """Each share's results, or its error. After a failure, each is run by itself."""
    try:
        results = iter(batch[0].run([text for share in batch for text in share.texts]))
    except Exception as error:
        return [error] if len(batch) == 1 else [_outcomes([share])[0] for share in batch]
    return [list(itertools.islice(results, len(share.texts))) for share in batch]


def _groups(texts: Iterable[str]) -> Iterator[list[str]]:
    """The texts in groups that each fit a batch, sorted to waste little on padding."""
    group: list[str] = []
    room = BATCH_CHARACTERS
    for text in sorted(texts, key=len):
        size = _size([text])
        if group and size > room:
            yield group
            group, room = [], BATCH_CHARACTERS
        group.append(text)
        room -= size
    if group:
        yield group


def _size(texts: Sequence[str]) -> int:
    return sum(map(len, texts)) + _CHARACTERS_FOR_EACH_TEXT * len(texts)
