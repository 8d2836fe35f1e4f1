"""A text stream as 0.1.0 left it, and what 0.1.0 said of it. Never write these files again.

It saw the first 280 rows of evaluation/tickets.csv with a budget of 20%, and surveyed their words.
Of its 56 queries, 41 were answered and one was skipped. Then `bug` was renamed to `defect`.
"""

import csv
import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service import ActiveLearner
from support.data import ROOT
from support.moving import held
from support.stream import open_stream

FILES = Path(__file__).parent / "stream_0.1.0"
MODEL, UNSEEN = FILES / "model.askwise", FILES / "unseen.jsonl"
STATUS = json.loads((FILES / "status.json").read_text())
del STATUS["config"]["survey"]
LABELS = STATUS["config"]["labels"]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


INSTANCES = json_lines(UNSEEN.read_text())
TEXTS = [each["text"] for each in INSTANCES]
with (ROOT / "evaluation" / "tickets.csv").open(encoding="utf-8") as tickets:
    TRUTH = {
        row["id"]: [name for name in row["labels"].replace("bug", "defect").split("|") if name]
        for row in csv.DictReader(tickets)
    }


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "askwise.db"
    path.write_bytes(gzip.decompress((FILES / "log.db.gz").read_bytes()))
    return path


def askwise(log, *arguments):
    words = [*map(str, arguments), "--broker", str(log), "--name", "tickets"]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def without_additions(now, then):
    if isinstance(now, dict) and isinstance(then, dict) and then:
        return {key: without_additions(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [without_additions(*pair) for pair in zip(now, then, strict=True)]
    return now


@cache
def todays_probabilities():
    """Of a new learner that is taught the same answers."""
    learner, rows = ActiveLearner(LABELS), json_lines((FILES / "answers.jsonl").read_text())
    learner.teach(*([row[name] for row in rows] for name in ("id", "labels", "text")))
    return learner.predict_proba(TEXTS)


def assert_predicted_by_todays_model(rows):
    now = [[row["probabilities"][name] for name in LABELS] for row in rows]
    np.testing.assert_allclose(now, todays_probabilities(), atol=1e-3)


def test_the_status_is_the_same(log):
    assert without_additions(json.loads(askwise(log, "status", "--json")), STATUS) == STATUS


def test_the_labelled_set_is_the_same(log):
    then = json_lines((FILES / "answers.jsonl").read_text())
    assert without_additions(json_lines(askwise(log, "export")), then) == then


@pytest.mark.parametrize("flags", [(), ("--model", MODEL)], ids=["log", "exported model"])
def test_it_predicts_with_todays_model(log, flags):
    assert_predicted_by_todays_model(json_lines(askwise(log, "predict", UNSEEN, *flags)))


def test_a_worker_carries_on(log):
    with open_stream(log, "tickets") as stream:
        worker = stream.worker(labels=None, budget=None, partitions=None)
        stream.drain(worker)
        asked = {query["id"] for query in stream.queries()}
        pending = asked - {answer["id"] for answer in stream.messages(stream.topics.labels)}
        assert (len(asked), len(pending), len(stream.predictions())) == (56, 14, 280)

        stream.send(INSTANCES)
        stream.drain(worker)
        predicted = {row["id"]: row for row in stream.predictions()}
        assert_predicted_by_todays_model([predicted[each["id"]] for each in INSTANCES])
        new = [query for query in stream.queries() if query["id"] not in asked]
        assert [query["label_set"] for query in new] == [LABELS] * 4

        stream.answer(*({"id": id, "labels": TRUTH[id]} for id in sorted(pending)))
        stream.drain(worker)
        expected = {"seen": 300, "asked": 60, "pending": 4, "answered": 55, "unasked": 0}
        assert expected.items() <= stream.status().items()
        assert (worker.trained.version, stream.dead_letters()) == (55, [])


def test_the_exported_model_carries_on_as_a_learner():
    learner = ActiveLearner.load(MODEL)
    assert (learner.labels, learner.model_version, len(learner.pending)) == (LABELS, 41, 14)
    then = todays_probabilities()
    np.testing.assert_allclose(learner.predict_proba(TEXTS), then, atol=1e-3)

    learner.teach(learner.pending, [TRUTH[id] for id in learner.pending])
    assert (learner.model_version, learner.pending) == (55, [])
    assert np.abs(learner.predict_proba(TEXTS) - then).max() > 0.05
    ids = [each["id"] for each in INSTANCES]
    asked = learner.query(TEXTS, ids=ids)
    assert len(asked) == 4 and set(asked) <= set(ids)


def test_its_answers_can_be_retracted_and_its_instances_erased(log):
    exported, predicted = askwise(log, "export"), askwise(log, "predict", UNSEEN)
    first, second, *others = (row["id"] for row in json_lines(exported))
    askwise(log, "retract", "--id", first, "--id", second, "--yes")
    retracted = askwise(log, "predict", UNSEEN)
    askwise(log, "retract", "--undo", "--yes")
    assert (askwise(log, "export"), askwise(log, "predict", UNSEEN)) == (exported, predicted)
    askwise(log, "erase", first, second, "--yes")
    assert [row["id"] for row in json_lines(askwise(log, "export"))] == others
    assert askwise(log, "predict", UNSEEN) == retracted != predicted
    status = json.loads(askwise(log, "status", "--json"))
    assert (status["erased"], status["limits"]) == (2, STATUS["limits"])


def assert_as_released(log):
    test_the_status_is_the_same(log)
    test_the_labelled_set_is_the_same(log)
    test_it_predicts_with_todays_model(log, ())
    with open_stream(log, "tickets") as stream:
        assert {json.loads(value)["v"] for value in held(stream, stream.topics.journal)} == {5}
        worker = stream.worker(labels=None, budget=None, partitions=None)
        stream.answer(*({"id": id, "labels": TRUTH[id]} for id in worker.ledger.pending))
        stream.drain(worker)
        assert (worker.trained.version, stream.status()["seen"]) == (55, 280)


def test_it_is_the_same_once_compacted(log):
    askwise(log, "compact", "--yes")
    assert_as_released(log)


def test_it_is_the_same_once_moved(log, tmp_path):
    askwise(log, "backup", tmp_path / "backup")
    askwise(tmp_path / "new.db", "restore", tmp_path / "backup")
    assert_as_released(tmp_path / "new.db")


def test_a_backup_of_format_1_restores(tmp_path):
    """It is of this stream, with --no-backlog. Never write it again."""
    askwise(tmp_path / "new.db", "restore", FILES.parent / "backup_1.askwise-backup")
    assert_as_released(tmp_path / "new.db")
