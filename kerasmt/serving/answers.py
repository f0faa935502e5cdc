"""Texts, HTML and files in; LibreTranslate's answers out, with any flags beside them."""

import asyncio
import io
import itertools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from typing import Any

from kerasmt.api.documents import DocumentJob
from kerasmt.data.lines import read_lines
from kerasmt.documents.formats import SUFFIXES, format_of, open_document
from kerasmt.errors import UserError
from kerasmt.serving.pairs import Pair, Query
from kerasmt.serving.parameters import File
from kerasmt.text.flags import Flag
from kerasmt.text.raw import Translation

FILE_SUFFIXES = (*SUFFIXES, ".txt")

Translate = Callable[[Query, Sequence[str]], Awaitable[list[list[Translation]]]]
"""Puts texts through the queue, and gives the translations of each, best first."""


async def answer_texts(
    translate: Translate, query: Query, q: str | list[str], text_format: str, detect: bool
) -> dict[str, Any]:
    """The answer of `/translate`. Each value is a list if `q` is one."""
    texts = [q] if isinstance(q, str) else q
    if text_format == "html":
        found = await _translate_html(translate, query, texts)
    elif text_format == "text":
        found = await translate(query, texts)
    else:
        raise UserError(f"{text_format} format is not supported")
    answer: dict[str, list[Any]] = {"translatedText": [best.text for best, *_ in found]}
    if detect:
        language = {"confidence": 100.0, "language": query.pair.codes[0]}
        answer["detectedLanguage"] = [language] * len(texts)
    if query.best > 1:
        answer["alternatives"] = [[other.text for other in others] for _, *others in found]
    if any(best.flags for best, *_ in found):
        answer["flags"] = [list(map(asdict, best.flags)) for best, *_ in found]
    return {name: values[0] for name, values in answer.items()} if isinstance(q, str) else answer


async def _translate_html(
    translate: Translate, query: Query, pages: Sequence[str]
) -> list[list[Translation]]:
    languages = query.pair.direction.languages

    def parse() -> list[DocumentJob]:
        documents = (open_document(page.encode(), "q", "none", "utf-8", "html") for page in pages)
        return [DocumentJob(document, languages) for document in documents]

    jobs = await asyncio.to_thread(parse)
    found = iter(await translate(query, [source for job in jobs for source in job.sources]))
    return await asyncio.to_thread(
        lambda: [_versions(job, list(itertools.islice(found, len(job.sources)))) for job in jobs]
    )


def _versions(job: DocumentJob, found: Sequence[Sequence[Translation]]) -> list[Translation]:
    """The page with each segment's best translation, then with each one's second best, and on."""
    versions: dict[bytes, Translation] = {}
    for rank in range(max(map(len, found), default=1)):
        done = job.finish([each[rank if rank < len(each) else 0] for each in found])
        flags = tuple(flag for segment in done.flagged for flag in segment.flags)
        versions.setdefault(done.content, Translation(done.content.decode(), 0.0, flags))
    return list(versions.values())


async def answer_file(
    translate: Translate, pair: Pair, file: File
) -> tuple[File, list[dict[str, Any]]]:
    """A file's translation, and its flags, each with its line. Parsing is kept off the loop."""

    async def best(texts: Sequence[str]) -> list[Translation]:
        return [found[0] for found in await translate(Query(pair), texts)]

    placed: list[tuple[int, Sequence[Flag]]]
    if format_of(file.name):
        document = await asyncio.to_thread(open_document, file.content, file.name)
        job = DocumentJob(document, pair.direction.languages)
        done = await asyncio.to_thread(job.finish, await best(job.sources))
        content, placed = done.content, [(one.line, one.flags) for one in done.flagged]
    else:
        results = await best(list(read_lines(io.BytesIO(file.content), file.name)))
        content = "".join(f"{result.text}\n" for result in results).encode()
        placed = [(line, result.flags) for line, result in enumerate(results, 1)]
    flags = [{"line": line, **asdict(flag)} for line, flags in placed for flag in flags]
    return File(file.name, content), flags
