"""The routes, and what stands before those that translate: the limits and the key."""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from kerasmt.config.serving import ServerConfig
from kerasmt.data.languages import english_name
from kerasmt.serving.answers import FILE_SUFFIXES, Translate, answer_file, answer_texts
from kerasmt.serving.batcher import Batcher
from kerasmt.serving.downloads import Downloads
from kerasmt.serving.pairs import AUTO, Pairs, Query
from kerasmt.serving.parameters import Parameters, check_size, read_parameters
from kerasmt.serving.refusals import as_refusals, refusal
from kerasmt.text.raw import Translation

SHORT_BYTES = 4096
"""Requests up to this size have a queue and a thread of their own, which long ones cannot hold."""

_PAGE = {"/": "index.html", "/page.css": "page.css", "/page.js": "page.js"}
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}

Handler = Callable[[Request, Parameters, Translate], Awaitable[dict[str, Any]]]


def build_app(pairs: Pairs, limits: ServerConfig, key: str = "") -> Starlette:
    """The ASGI application. With a `key`, only requests that carry it are translated."""
    service = _Service(pairs, limits, key)
    routes = [
        Route("/translate", service.guarded(service.translate), methods=["POST"]),
        Route("/translate_file", service.guarded(service.translate_file), methods=["POST"]),
        Route("/download_file/{token}", service.download_file, name="download"),
        Route("/languages", JSONResponse(pairs.languages()), methods=["GET"]),
        Route("/frontend/settings", JSONResponse(_settings(pairs, limits, key)), methods=["GET"]),
        Route("/health", JSONResponse({"status": "ok"}), methods=["GET"]),
        *(Route(path, _page_file(name), methods=["GET"]) for path, name in _PAGE.items()),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: refusal})


class _Lane:
    """The requests of one size that are in hand, and the queue that they share."""

    def __init__(self, places: int) -> None:
        self.batcher = Batcher()
        self._places = places
        self._taken = 0

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        if self._taken == self._places:
            problem = f"Slowdown: the queue's {self._places} places are taken"
            raise HTTPException(429, problem, {"Retry-After": "1"})
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1


class _Service:
    def __init__(self, pairs: Pairs, limits: ServerConfig, key: str) -> None:
        self._pairs, self._limits, self._key = pairs, limits, key
        self._short, self._long = _Lane(limits.max_queue), _Lane(limits.max_long_queue)
        self._downloads = Downloads()

    def guarded(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        """An endpoint that admits a request to `handler`, and lets no error out but a refusal."""

        async def endpoint(request: Request) -> Response:
            with as_refusals():
                return JSONResponse(await self._admit(request, handler))

        return endpoint

    async def _admit(self, request: Request, handler: Handler) -> dict[str, Any]:
        """The headers decide the size and the lane, so a refusal does not wait for the body."""
        size = int(request.headers.get("content-length", 0)) + len(request.scope["query_string"])
        check_size(size, self._limits.max_bytes)
        is_short = size <= SHORT_BYTES and "transfer-encoding" not in request.headers
        lane = self._short if is_short else self._long
        with lane.place():
            parameters = await read_parameters(request, self._limits.max_bytes)
            parameters.check_key(self._key)
            translate = functools.partial(self._translate_in, lane, request)
            return await handler(request, parameters, translate)

    async def _translate_in(
        self, lane: _Lane, request: Request, query: Query, texts: Sequence[str]
    ) -> list[list[Translation]]:
        if (longest := max(map(len, texts), default=0)) > self._limits.max_characters:
            raise HTTPException(
                413,
                f"Invalid request: a text of {longest:,} characters exceeds the limit of "
                f"{self._limits.max_characters:,}. Send it in parts, or as a file of shorter lines",
            )
        distinct = dict.fromkeys(texts)
        found: dict[str, list[Translation]] = {}
        async for more in lane.batcher.results(query, distinct):
            found |= more
            if len(found) < len(distinct) and await request.is_disconnected():
                raise ClientDisconnect
        return [found[text] for text in texts]

    async def translate(
        self, request: Request, parameters: Parameters, translate: Translate
    ) -> dict[str, Any]:
        q, source, target = parameters.q(), parameters.word("source"), parameters.word("target")
        # Weblate saves its setting only after this very request, whatever languages are served.
        is_weblate = request.headers.get("user-agent", "").startswith("Weblate/")
        is_trial = (source, target) == ("en", "de") and q in ("test", ["test"])
        if is_weblate and is_trial and not self._pairs.get(source, target):
            return {"translatedText": q}
        query = Query(self._pairs.find(source, target), 1 + parameters.alternatives())
        text_format = parameters.word("format", "text")
        return await answer_texts(translate, query, q, text_format, detect=source == AUTO)

    async def translate_file(
        self, request: Request, parameters: Parameters, translate: Translate
    ) -> dict[str, Any]:
        file = parameters.file()
        pair = self._pairs.find(parameters.word("source"), parameters.word("target"))
        translated, flags = await answer_file(translate, pair, file)
        url = request.url_for("download", token=self._downloads.keep(translated))
        return {"translatedFileUrl": str(url)} | ({"flags": flags} if flags else {})

    async def download_file(self, request: Request) -> Response:
        file = self._downloads.get(request.path_params["token"])
        if file is None:
            raise HTTPException(404, "There is no such file, or no longer. Translate it again")
        # As an attachment of no type, somebody's HTML cannot run as a page of this server.
        disposition = f"attachment; filename*=utf-8''{quote(file.name, safe='')}"
        headers = {"Content-Disposition": disposition, "Cache-Control": "no-store"}
        return Response(file.content, headers=headers, media_type="application/octet-stream")


def _settings(pairs: Pairs, limits: ServerConfig, key: str) -> dict[str, Any]:
    """What LibreTranslate tells its page and its apps, and the limit in bytes for our page."""
    source, target = ({"code": code, "name": english_name(code)} for code in pairs.first.codes)
    return {
        "apiKeys": bool(key),
        "byteLimit": limits.max_bytes,
        "charLimit": limits.max_characters,
        "filesTranslation": True,
        "frontendTimeout": 500,
        "keyRequired": bool(key),
        "language": {"source": source, "target": target},
        "suggestions": False,
        "supportedFilesFormat": FILE_SUFFIXES,
    }


def _page_file(name: str) -> Response:
    content = (Path(__file__).parent / "page" / name).read_bytes()
    return Response(content, headers=_PAGE_HEADERS, media_type=_PAGE_TYPES[Path(name).suffix])
