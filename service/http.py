"""Serving a FastAPI application and its pages, beside a loop that owns the main thread."""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hmac import compare_digest
from importlib.resources.abc import Traversable
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from askwise.service.errors import InputError

PAUSE_SECONDS = 20.0  # for a request's headers, and between two pieces of its body
UPLOAD_SECONDS = 120.0

# Not from `mimetypes`, which on Windows may call a script plain text.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' http: https: data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
PAGE_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def listen(address: str, flag: str = "--http") -> socket.socket:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{flag} {address!r} must be HOST:PORT")
    host = host.strip("[]") or "127.0.0.1"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, int(port)), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(f"cannot listen on {address}: {cause}; choose another {flag}") from None


class _Impatient(H11Protocol):
    """uvicorn waits for ever for headers, and for the rest of a body that it has refused."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(PAUSE_SECONDS, self._hang_up)

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._deadline = self.loop.call_later(PAUSE_SECONDS, self._hang_up)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _hang_up(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


class _Server(uvicorn.Server):
    """uvicorn's own time limit on stopping logs a traceback for each request that it cuts off."""

    def __init__(self, app: FastAPI, grace: float) -> None:
        self._app, self._grace = app, grace
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "lifespan": "off"}
        super().__init__(uvicorn.Config(self._respond, http=_Impatient, interface="asgi3", **quiet))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(self._grace, self._cut_off)
        await super().shutdown(sockets)

    def _cut_off(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        for task in self.server_state.tasks:
            task.get_loop().call_soon(task.cancel)  # once it knows that the connection is lost

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):
            await self._app(scope, receive, send)


@contextmanager
def serving(app: FastAPI, listener: socket.socket, grace: float = 2.0) -> Iterator[str]:
    """Yields the URL. Afterwards, requests under way have `grace` seconds to end."""
    server = _Server(app, grace)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    host, port = listener.getsockname()[:2]
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        server.should_exit = True
        thread.join(5)
        listener.close()


def bearer_check(token: SecretStr) -> Callable[..., None]:
    """A dependency that refuses a request without the token."""
    expected, scheme = token.get_secret_value().encode(), HTTPBearer(auto_error=False)

    def check(given: Annotated[HTTPAuthorizationCredentials | None, Depends(scheme)]) -> None:
        if given is None or not compare_digest(given.credentials.encode("latin-1"), expected):
            raise HTTPException(401, "a bearer token is needed", {"WWW-Authenticate": "Bearer"})

    return check


async def read_body(request: Request, limit: int) -> bytes:
    """Counts what arrives, since a stated length may be missing or false."""
    body, now = bytearray(), asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(UPLOAD_SECONDS), asyncio.timeout(PAUSE_SECONDS) as pause:
            async for piece in request.stream():
                body += piece
                if len(body) > limit:
                    raise HTTPException(413, f"the body is over the limit of {limit:,} bytes")
                pause.reschedule(now() + PAUSE_SECONDS)
    except (TimeoutError, ClientDisconnect):
        cause = (
            f"the body broke off after {len(body):,} bytes: it must arrive within "
            f"{UPLOAD_SECONDS:g} seconds, and not pause for {PAUSE_SECONDS:g}"
        )
        raise HTTPException(408, cause, {"Connection": "close"}) from None
    return bytes(body)


class Page:
    """Its files are read once, so no name from a request ever reaches the disk."""

    def __init__(self, folder: Traversable) -> None:
        self._files = {
            file.name: (file.read_bytes(), kind)
            for file in folder.iterdir()
            if (kind := _TYPES.get(file.name.rpartition(".")[2]))
        }

    def file(self, name: str) -> Response:
        if (found := self._files.get(name)) is None:
            raise HTTPException(404)
        return Response(found[0], headers=PAGE_HEADERS, media_type=found[1])
