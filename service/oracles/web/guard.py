"""Keeping other machines and other sites away from the page."""

import socket
from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import SecretStr

from askwise.service.errors import InputError
from askwise.service.http import PAGE_HEADERS, listen


def listen_safely(address: str, token: SecretStr | None) -> socket.socket:
    """Open the page's port, unless other machines could then use it without a token.

    Args:
        address: HOST:PORT. Port 0 takes any free one.
        token: `Settings.web_token`. Without it, the host must be loopback.

    >>> with listen_safely("127.0.0.1:0", token=None) as listener:
    ...     listener.getsockname()[0]
    '127.0.0.1'
    """
    host = address.rpartition(":")[0].strip("[]")
    if token is None and host and not _is_loopback(host):
        raise InputError(
            f"--http {address} lets other machines read and answer queries: "
            "set ASKWISE_WEB_TOKEN to a secret that annotators will be asked for"
        )
    return listen(address)


class Guard:
    """Middleware. With a token any host name will do, since no other site can know the token."""

    def __init__(self, any_host: bool) -> None:
        self._any_host = any_host

    async def __call__(
        self, request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        refusal = self._refusal(request)
        response = JSONResponse({"detail": refusal}, 403) if refusal else await proceed(request)
        response.headers.update(PAGE_HEADERS)
        return response

    def _refusal(self, request: Request) -> str | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # Another site can point its own name at 127.0.0.1, and then passes for the same origin.
        if not self._any_host and not _is_loopback(_host_name(host)):
            return "without ASKWISE_WEB_TOKEN, the page is served only as localhost"
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            return "the request's Origin is not its Host; other sites may not use this page"
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if request.method == "POST" and kind != "application/json":  # which no form can send
            return "the Content-Type must be application/json"
        return None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"
