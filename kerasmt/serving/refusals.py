"""Errors as LibreTranslate sends them, and as we log them: without anybody's text."""

import asyncio
import contextlib
import logging
import traceback
from collections.abc import Iterator
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from kerasmt.errors import UserError

LINGER_SECONDS = 5

logger = logging.getLogger("kerasmt")


@contextlib.contextmanager
def as_refusals() -> Iterator[None]:
    """Let out only `HTTPException`s. uvicorn would log any other error with its message."""
    try:
        yield
    except HTTPException:
        raise
    except (UserError, ClientDisconnect) as error:
        raise HTTPException(400, str(error)) from None
    except asyncio.CancelledError:
        raise HTTPException(503, "The server was stopped") from None
    except Exception as error:
        kind, frames = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        logger.error("A request failed with %s, in:\n%s", kind, frames.rstrip())
        raise HTTPException(500, f"Cannot translate text: {kind}") from None


async def refusal(request: Request, error: Any) -> Response:
    """The answer for an `HTTPException`."""
    kind = JSONResponse if getattr(request.state, "is_read", False) else _EarlyRefusal
    return kind({"error": error.detail}, error.status_code, error.headers)


class _EarlyRefusal(JSONResponse):
    """An answer that goes out at once, after which the rest of the request is thrown away.

    To close on a client that is still sending would reset the connection, and lose the answer.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, headers = self.status_code, self.raw_headers
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
