"""The server's socket, and uvicorn on it."""

import ipaddress
import logging
import socket

import uvicorn
from starlette.types import ASGIApp

from kerasmt.errors import UserError


def listen(host: str, port: int) -> socket.socket:
    """Take the port. Connections to it wait until `run` is called."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise UserError(
            f"Cannot listen on port {port} of {host}: {error}. Give another --port or --host."
        ) from None
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    """The URL of the page."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def is_loopback(listener: socket.socket) -> bool:
    """Whether only this machine can connect."""
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGTERM or SIGINT, finish the requests in hand, and raise that signal again."""
    # The access log would show text that is sent in a query, and this parser quotes what it reads.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        app,
        access_log=False,
        log_config=None,
        log_level="error",
        http="h11",
        loop="asyncio",
        ws="none",
        lifespan="off",
    )
    uvicorn.Server(config).run([listener])
