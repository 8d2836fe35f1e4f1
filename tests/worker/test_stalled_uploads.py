"""A client that stops sending is let go, by the worker and by the annotation page alike."""

import socket
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from askwise.service import http
from askwise.service.oracles.web import web_app
from askwise.service.settings import Settings
from askwise.service.worker.metrics import Health, Metrics
from askwise.service.worker.routes import worker_app

HEAD = (
    "POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    "Content-Length: 1000\r\n\r\n"
)


@contextmanager
def connected(path):
    if path == "/predict":
        app = worker_app(Settings(), Metrics(), Health(), SimpleNamespace(trainer=None))
    else:
        app = web_app(Mock(), Settings())  # no request gets as far as the oracle
    listener = http.listen("127.0.0.1:0")
    # Connected first, so that what is sent waits for the server, however late it starts.
    with socket.create_connection(listener.getsockname(), 30) as client:
        yield client, http.serving(app, listener)


@pytest.mark.parametrize("limit", ["PAUSE_SECONDS", "UPLOAD_SECONDS"])
@pytest.mark.parametrize("path", ["/predict", "/api/lease", "/api/answers"])
def test_a_body_that_stalls_is_refused(path, limit, monkeypatch):
    monkeypatch.setattr(http, limit, 0.3)
    with connected(path) as (client, server):
        client.sendall(HEAD.format(path).encode() + b'{"a"')
        with server, client.makefile("rb") as replies:
            reply = replies.read()
    assert reply.startswith(b"HTTP/1.1 408") and b"broke off after 4 bytes" in reply


@pytest.mark.parametrize("sent", [b"", b"POST /predict HTTP/1.1\r\nHo"])
def test_headers_that_stall_are_hung_up_on(sent, monkeypatch):
    monkeypatch.setattr(http, "PAUSE_SECONDS", 0.3)
    with connected("/predict") as (client, server):
        client.sendall(sent)
        with server:
            assert client.recv(100) == b""
