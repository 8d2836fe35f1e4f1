"""A chat-completions endpoint on loopback, which can be slow and fail, and counts its calls.

with MockLlm(lambda text: ["bug"], delay=0.05, fail_every=7) as mock:
    processes.askwise("oracle", "llm", *mock.flags, "--backoff", "10ms")
    ...
    assert max(mock.served.values()) == 1
"""

import json
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

GREETING = "Hello"  # the text of the call that askwise makes at its start


class Error(NamedTuple):
    status: int
    message: str = "it failed"
    headers: tuple = ()


class Raw(NamedTuple):
    content: str | None
    finish_reason: str = "stop"
    refusal: str | None = None


class MockLlm(ThreadingHTTPServer):
    """`answer(text)` gives the labels, None for "unsure", a `Raw` reply or an `Error`.

    Every `fail_every`th call gets a 503 or a 429 instead. `objection(body)` may give an `Error`
    for any request. `calls` counts the requests for each text, and `served` those that got a
    reply, which are the ones that cost `tokens`.
    """

    request_queue_size = 128

    def __init__(self, answer, delay=0.0, fail_every=0, key=None, objection=lambda body: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.delay, self.fail_every = answer, delay, fail_every
        self.key, self.objection = key, objection
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ["--llm", "mock", "--llm-url", self.url]
        self.calls, self.served, self.tokens = Counter(), Counter(), 0
        self.requests = []  # the headers and body of each
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reply_to(self, headers, body):
        self.requests.append((headers, body))
        if self.key and headers["Authorization"] != f"Bearer {self.key}":
            return Error(401, f"Incorrect API key provided: {headers['Authorization']}")
        if body["model"] != "mock":
            return Error(404, f"The model {body['model']} does not exist")
        if error := self.objection(body):
            return error
        text, said = json.loads(body["messages"][-1]["content"]).get("text"), []
        if text != GREETING:
            with self._lock:
                self.calls[text] += 1
                number = self.calls.total()
            if self.fail_every and number % self.fail_every == 0:
                return Error(503 if number // self.fail_every % 2 else 429)
            if isinstance(said := self.answer(text), Error):
                return said
        if not isinstance(said, Raw):
            said = Raw(json.dumps({"labels": list(said or ()), "unsure": said is None}))
        read = sum(len(message["content"]) for message in body["messages"]) // 4
        written = len(said.content or "") // 4
        with self._lock:
            self.served.update([text] * (text != GREETING))
            self.tokens += read + written
        time.sleep(self.delay * (text != GREETING))
        message = {"role": "assistant", "content": said.content, "refusal": said.refusal}
        return {
            "choices": [{"index": 0, "message": message, "finish_reason": said.finish_reason}],
            "usage": {"prompt_tokens": read, "completion_tokens": written},
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply, status, headers = self.server.reply_to(self.headers, body), 200, ()
        if isinstance(reply, Error):
            status, message, headers = reply
            reply = {"error": {"message": message}}
        content = json.dumps(reply).encode()
        with suppress(ConnectionError):  # the caller was killed, or gave up
            self.send_response(status)
            for name, value in (*headers, ("Content-Type", "application/json")):
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
