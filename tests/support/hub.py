"""A Hugging Face hub on loopback, which has the same files under every model's name."""

import json
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP, CUT = "no answer", "half of the file"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.revisions = {}, set()
        self.failures = {}  # by file: a status, HANG_UP or CUT

    def serve(self, folder):
        paths = [path for path in folder.rglob("*") if path.is_file()]
        self.files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        revision, _, file = self.path.partition("/resolve/")[2].partition("/")
        if revision:
            self.server.revisions.add(revision)
        failure, content = self.server.failures.get(file), self.server.files.get(file, b"")
        if failure == HANG_UP:
            return
        if "/tree/" in self.path:
            sizes = {name: len(each) for name, each in self.server.files.items()}
            listed = [{"type": "file", "path": p, "size": n, "oid": "0"} for p, n in sizes.items()]
            content = json.dumps(listed).encode()
        if isinstance(failure, int):
            self.send_error(failure)
            return
        self.send_response(200 if content else 404)
        if not content:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "a" * 40 if revision == "main" else revision)
        self.send_header("ETag", sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2] if failure == CUT else content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def mock_hub(cache, monkeypatch):
    with Hub() as hub:
        address = f"http://127.0.0.1:{hub.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setattr("time.sleep", lambda _: None)  # the client waits between its retries
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()
