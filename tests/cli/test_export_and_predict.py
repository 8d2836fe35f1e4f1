import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service import ActiveLearner, InputError
from askwise.service.files.formats.delimited import guarded, unguarded
from support.stream import open_stream

RISKY = ["=1+1", " +cmd", "-2", "@SUM(A1)", "\t=x", "'quoted", "\uff1d1", 'a;=b\n"c"']
TEXTS = [f"{'crash' if n % 2 else 'refund'} number {n}" for n in range(20)]


def askwise(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_stream("askwise.db", "askwise") as stream:
        worker = stream.worker(budget="100%", audit_share=0, partitions=2)
        for partition in (0, 1):
            numbers = range(10 * partition, 10 * partition + 10)
            stream.send([{"id": n, "text": TEXTS[n]} for n in numbers], partition=partition)
        stream.drain(worker)
        stream.answer(*({"id": n, "labels": ["bug" if n % 2 else "billing"]} for n in range(19)))
        stream.answer({"id": 0, "labels": {"bug": True}, "annotator": "other"})
        for text in RISKY:
            instance = {"id": text, "text": text, "features": {"n": -1.5}, "meta": {"k": [1]}}
            stream.answer({"instance": instance, "labels": []})
        stream.drain(worker)
        yield stream


def test_the_labelled_set_has_its_provenance(stream):
    rows = [json.loads(line) for line in askwise("export").splitlines()]
    assert len(rows) == 19 + len(RISKY)
    assert (rows[0]["labels"], rows[1]["labels"]) == ({"billing": True}, ["bug"])
    assert rows[0]["provenance"]["answers"] == [
        {"annotator": None, "labels": ["billing"]},
        {"annotator": "other", "labels": {"bug": True}},
    ]
    assert [rows[n]["provenance"]["reason"] for n in (0, -1)] == ["strategy", "unasked"]
    askwise("export", "set.parquet")
    first = pq.read_table("set.parquet").to_pylist()[0]
    assert (first["text"], first["label:bug"], first["label:billing"]) == (TEXTS[0], None, 1)


def test_no_cell_of_a_csv_is_a_formula(stream, tmp_path):
    askwise("export", "set.csv")
    with (tmp_path / "set.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [unguarded(row["text"]) for row in rows[19:]] == RISKY
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert guarded("plain") == "plain"


def test_an_exported_model_predicts_as_the_stream_does_with_no_broker(stream, tmp_path):
    new = [{"id": "a", "text": "a crash"}, {"id": "b", "text": "=refund"}]
    (tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, new)))
    askwise("export", "--model", "tags.askwise")
    from_stream = askwise("predict", "new.jsonl")
    offline = ["--model", "tags.askwise", "--broker", "none.db"]
    assert askwise("predict", "new.jsonl", *offline) == from_stream
    rows = [json.loads(line) for line in from_stream.splitlines()]
    assert [row["labels"] for row in rows] == [["bug"], ["billing"]]
    askwise("predict", "new.jsonl", *offline, "--out", "tagged.csv")
    assert '"b","\'=refund","billing",' in (tmp_path / "tagged.csv").read_text()

    learner = ActiveLearner.load("tags.askwise")
    expected = [rows[0]["probabilities"][name] for name in learner.labels]
    np.testing.assert_allclose(learner.predict_proba(["a crash"])[0], expected, atol=1e-5)
    assert len(learner.query(["x", "y"], ids=["x", "y"])) == 2


def test_predict_says_where_its_labels_are_if_the_file_has_its_own(stream, tmp_path):
    (tmp_path / "old.csv").write_text("text,labels\na crash,billing\n")
    said = CliRunner().invoke(app, ["predict", "old.csv", "--out", "new.csv"]).stderr
    assert "the model's are in `askwise:labels`" in said
    assert 'a crash,billing,"bug",' in (tmp_path / "new.csv").read_text()


def test_a_file_unlike_what_was_learned_is_refused(stream, tmp_path):
    (tmp_path / "other.jsonl").write_text('{"features": {"size": 3}}')
    with pytest.raises(InputError, match=r"has 'size', but the model has learned from .*text"):
        askwise("predict", "other.jsonl", "--out", "tagged.csv")
    assert not (tmp_path / "tagged.csv").exists()
    with pytest.raises(InputError, match="use --model FILE"):
        askwise("export", "tags.askwise")
