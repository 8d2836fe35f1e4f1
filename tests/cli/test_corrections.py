import csv
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service import ActiveLearner, InputError
from askwise.service.core.state.entries import Answered, Source, decode_entry, encode_entry
from askwise.service.transports.base import AccessDenied
from support.stream import open_stream


def askwise(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def send(content, *flags, name="fixes.csv", annotator="lead"):
    Path(name).write_text(content)
    return askwise("send", name, "--labelled", "--annotator", annotator, *flags).stderr


def exported(*flags):
    result = askwise("export", *flags)
    return {row["id"]: row for row in map(json.loads, result.stdout.splitlines())}, result.stderr


@pytest.fixture
def stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_stream("askwise.db", "askwise") as stream:
        worker = stream.worker(labels=["billing", "bug"])
        for id_ in "ab":
            instance = {"id": id_, "text": f"ticket {id_}"}
            stream.answer({"instance": instance, "labels": ["bug"], "annotator": "ann"})
        stream.drain(worker)
        yield lambda: stream.drain(worker)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("fixes.csv", "id,labels\na,billing\n"),
        ("fixes.csv", "id,billing,bug\na,1,0\n"),
        ("fixes.jsonl", '{"id": "a", "labels": ["billing"]}\n'),
    ],
)
def test_an_id_and_labels_correct_an_answer(stream, name, content):
    assert "Warning" not in send(content, name=name, annotator="ann")
    stream()
    assert exported()[0]["a"]["labels"] == ["billing"]


def test_ties_are_told_exported_and_overruled(stream):
    said = send("id,labels\na,billing\nb,billing|bug\n")
    assert "2 rows tied" in said
    assert "--overrule" in said
    rows, said = exported()
    assert {id_: row["labels"] for id_, row in rows.items()} == {"b": {"bug": True}}
    assert "Left out 1 row" in said
    assert "In 1 row," in said
    rows, _ = exported("--include-ties")
    assert [row["provenance"]["tied"] for row in rows.values()] == [["billing", "bug"], ["billing"]]

    assert "Warning" not in send("id,labels\na,billing\nb,billing|bug\n", "--overrule")
    stream()
    rows, said = exported()
    assert [row["labels"] for row in rows.values()] == [["billing"], ["billing", "bug"]]
    assert rows["a"]["provenance"]["answers"][1]["overrules"] is True
    assert "tie" not in said
    assert "1 row lost" in send("id,labels\na,bug\n", annotator="bob")
    assert exported()[0]["a"]["labels"] == ["billing"]


def test_an_export_of_ties_can_be_filled_in_and_sent_back(stream):
    send("id,labels\na,billing\n")
    askwise("export", "ties.csv", "--include-ties")
    with Path("ties.csv").open(encoding="utf-8-sig") as file:
        [row] = [row for row in csv.DictReader(file) if row["provenance:tied"] != "[]"]
    with Path("ties.csv").open("w") as file:
        csv.writer(file).writerows([row, (row | {"label:billing": 1, "label:bug": 1}).values()])
    askwise("send", "ties.csv", "--labelled", "--overrule")
    assert exported()[0]["a"]["labels"] == ["billing", "bug"]


def test_an_unknown_id_is_refused_with_its_line(stream):
    with pytest.raises(InputError, match=r"line 3: the id .z. was never.*1 row sent"):
        send("id,labels\na,bug\nz,bug\n")


def test_a_remark_that_is_taken_for_the_text_is_told(stream):
    assert "will refuse 1 row" in send("id,labels,comment\na,billing,this is about money\n")


def test_rows_of_only_ids_are_no_instances(stream):
    Path("ids.csv").write_text("id,labels\na,bug\n")
    with pytest.raises(InputError, match="no column holds text"):
        askwise("send", "ids.csv")


def test_without_the_journal_the_rows_are_sent_unchecked(stream, monkeypatch):
    def denied(*_):
        raise AccessDenied("not allowed")

    monkeypatch.setattr("askwise.service.operations.corrections.read_view", denied)
    assert "could not be checked" in send("id,labels\na,billing\n")
    assert "a" not in exported()[0]


def test_the_latest_that_overrules_wins_on_the_labels_that_it_judges(tmp_path):
    learner = ActiveLearner(["x", "y"])
    learner.teach([0], [["x"]], [[1.0]], annotator="lead", overrule=True)
    for annotator in ("ann", "bob"):
        learner.teach([0], [["y"]], annotator=annotator)
    learner.teach([0], [{"y": True}], annotator="boss", overrule=True)
    learner.save(tmp_path / "saved")
    for each in (learner, ActiveLearner.load(tmp_path / "saved")):
        assert each._ledger.examples.by_id["0"].consensus.present == {0, 1}


@pytest.mark.parametrize("overrules", [False, True])
def test_an_entry_keeps_whether_it_overrules(overrules):
    entry = Answered("a", None, Source(0, 0, 0), 1, (), None, overrules=overrules)
    assert decode_entry(encode_entry(entry)) == entry
