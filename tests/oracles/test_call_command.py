import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.data import ROOT
from support.emotions import EmotionStream
from support.processes import Processes, fetch, wait_for

HELD = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

def answer(query):
    print("called for", query["id"], file=sys.stderr, flush=True)
    if query["id"] == "hangs":
        ThreadPoolExecutor().submit(time.sleep, 600).result()
    while not Path("go").exists():
        time.sleep(0.02)
    return ["bug"]
"""


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


def call(processes, function, *flags):
    return processes.askwise("oracle", "call", function, "--broker=log.db", "--name=test", *flags)


@pytest.fixture
def tagger_requests(monkeypatch):
    """What a service on loopback was sent. It refuses the first request."""
    requests = []

    class Tagger(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(429 if len(requests) == 1 else 200)
            self.end_headers()
            self.wfile.write(b'{"tags": ["Bug"]}')

    with HTTPServer(("127.0.0.1", 0), Tagger) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("TAGGER_URL", f"http://127.0.0.1:{server.server_port}/tag")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        server.shutdown()


def test_the_manuals_example_and_metrics(stream, processes, tmp_path, tagger_requests):
    manual = (ROOT / "docs/guide/oracles.md").read_text()
    example = re.search(r"This `tagger.py`.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "tagger.py").write_text(example)
    stream.ask("a")
    oracle = call(processes, "tagger:label", "--annotator=t", "--backoff=0s", "--http=127.0.0.1:0")
    url = oracle.wait_for_log(r"http://\S+/metrics")[0]
    wait_for(lambda: 'replies_total{kind="answer"} 1' in fetch(url)[1], "the answer")
    metrics = fetch(url)[1]
    assert oracle.stop() == "Answered 1, skipped 0 and gave up on 0.\n"

    assert stream.answers() == [{"id": "a", "labels": ["bug"], "annotator": "t"}]
    assert tagger_requests == [{"text": "It broke."}] * 2
    assert "raised HTTPError (HTTP 429) at tagger.py:" in oracle.log
    assert 'calls_total{outcome="error"} 1' in metrics
    exported = set(re.findall(r"^# TYPE (askwise_\w+)", metrics, re.MULTILINE))
    listed = (ROOT / "docs/reference/metrics.md").read_text().split("## The function oracle")[1]
    assert exported == set(re.findall(r"^\| `(askwise_\w+)", listed, re.MULTILINE))


def test_sigterm_publishes_what_was_paid_for_and_starts_nothing(stream, processes, tmp_path):
    (tmp_path / "held.py").write_text(HELD)
    stream.ask("a", "b")
    oracle = call(processes, "held:answer", "--concurrency=1")
    oracle.wait_for_log("called for a")

    def release():
        oracle.wait_for_log("Stopping once")
        (tmp_path / "go").touch()

    threading.Thread(target=release, daemon=True).start()
    assert "Answered 1," in oracle.stop()
    assert "called for b" not in oracle.log
    assert "Metrics" not in oracle.log
    assert [answer["id"] for answer in stream.answers()] == ["a"]


@pytest.mark.slow
def test_a_hung_function_does_not_hold_up_the_exit(stream, processes, tmp_path):
    (tmp_path / "held.py").write_text(HELD)
    stream.ask("hangs")
    oracle = call(processes, "held:answer", "--timeout=200ms", "--retries=0", "--idle-exit=0s")
    assert "gave up on 1" in oracle.finish()


def test_goemotions_text_teaches_the_model(
    processes, tmp_path, kafka_broker, stream_name, record_property
):
    emotions = EmotionStream(processes, tmp_path, kafka_broker, stream_name)
    (tmp_path / "raters.py").write_text(
        f"TRUTH = {emotions.truth!r}\nasync def answer(query): return TRUTH[query['id']]"
    )
    oracle = processes.askwise("oracle", "call", "raters:answer", *emotions.flags)
    record_property("figures", emotions.check())
    assert "skipped 0 and gave up on 0" in oracle.stop()
