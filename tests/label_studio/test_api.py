"""The client's failures, which a real server does not show on demand."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import SecretStr

from askwise.service.errors import InputError
from askwise.service.oracles.label_studio.api import Api, Away, Refusal

TOKEN = SecretStr("tok-5d1e")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Authorization"], self.headers["Cookie"]))
        status, body = self.server.reply
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Set-Cookie", "sessionid=1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.api = [], Api(f"http://127.0.0.1:{server.server_port}", TOKEN)
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_each_call_has_the_token_and_no_cookie(server):
    server.reply = 200, b'{"a": 1}'
    assert [server.api.call("GET", "projects/", title="a&b") for _ in "12"] == [{"a": 1}] * 2
    assert server.seen == [("/api/projects/?title=a%26b", "Token tok-5d1e", None)] * 2


@pytest.mark.parametrize(
    ("reply", "kind", "message"),
    [
        ((302, b""), Refusal, "redirects"),
        ((401, b'{"detail": "not tok-5d1e"}'), Refusal, r"refused the token \(401: not \*\*\*\)"),
        ((404, b"<html>"), Refusal, r"refused GET /api/tasks/ \(404: Not Found\)"),
        ((429, b"[]"), Away, "429"),
        ((200, b"<html>"), Away, "did not answer as Label Studio does"),
    ],
)
def test_a_failure_is_named_after_one_request(server, reply, kind, message):
    server.reply = reply
    with pytest.raises(kind, match=message):
        server.api.call("GET", "tasks/", page=1)
    assert len(server.seen) == 1


@pytest.mark.parametrize("url", ["studio", "http://", "http://a:b@c", "http://a:x", "http://a\x01"])
def test_a_bad_address_is_refused_at_once(url):
    with pytest.raises(InputError, match="--url"):
        Api(url, TOKEN)
