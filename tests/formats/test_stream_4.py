"""A text stream as commit 43da121 left it, and what that said of it. Never write it again.

Of its 30 queries, a function answered 8, and a person checked 3 of those on the page. Another gave
a second opinion, whole and half-judged answers, and a skip. An instance was erased, an answer was
retracted, and `bug` was renamed. The status counts two answers that no worker has recorded.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from askwise.service import ActiveLearner
from support.moving import askwise
from support.stream import open_stream

FILES = Path(__file__).parent / "stream_4"
STATUS = json.loads((FILES / "status.json").read_text())
COUNTS = """seen asked pending half_judged answered unasked skipped expired erased erased_queries
    retracted budget_left limits agreement revision""".split()  # noqa: SIM905


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def stored(name):
    return json_lines((FILES / name).read_text())


def probabilities(rows):
    return [[row["probabilities"][name] for name in STATUS["config"]["labels"]] for row in rows]


@pytest.fixture(params=["log.db.gz", "compacted.db.gz", "stream.askwise-backup"])
def stream(request, tmp_path):
    file, log = FILES / request.param, tmp_path / "askwise.db"
    if file.suffix == ".gz":
        log.write_bytes(gzip.decompress(file.read_bytes()))
    with open_stream(log, "tickets") as stream:
        if file.suffix != ".gz":
            askwise(stream, "restore", file)
        yield stream


def assert_same_status(stream):
    status = json.loads(askwise(stream, "status", "--json"))
    assert {name: status[name] for name in COUNTS} == {name: STATUS[name] for name in COUNTS}
    for name in STATUS["config"].keys() - {"edition", "survey"}:
        assert status["config"][name] == STATUS["config"][name]


def assert_same_answers(stream):
    for now, then in zip(
        json_lines(askwise(stream, "export")), stored("answers.jsonl"), strict=True
    ):
        assert then.pop("provenance").items() <= now.pop("provenance").items()
        assert then.items() <= now.items()


def test_it_keeps_its_answers_and_predictions(stream):
    assert_same_answers(stream)
    now = json_lines(askwise(stream, "predict", FILES / "unseen.jsonl"))
    then = stored("predictions.jsonl")
    np.testing.assert_allclose(probabilities(now), probabilities(then), atol=1e-3)


def test_a_worker_records_the_last_answers_and_it_compacts_the_same(stream):
    stream.drain(worker := stream.worker(labels=None, budget=None, partitions=None))
    assert (len(worker.ledger.pending), stream.dead_letters()) == (STATUS["pending"], [])
    askwise(stream, "compact", "--yes")
    assert_same_status(stream)
    assert_same_answers(stream)


def test_its_model_predicts_the_same():
    learner = ActiveLearner.load(FILES / "model.askwise")
    now = learner.predict_proba([row["text"] for row in stored("unseen.jsonl")])
    np.testing.assert_allclose(now, probabilities(stored("predictions.jsonl")), atol=1e-3)
