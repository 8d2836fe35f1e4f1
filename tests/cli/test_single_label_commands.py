import csv
import json
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from askwise.cli.main import app
from support.stream import open_stream, rows

HINT = "give --single-label"
ORACLE = """
def answer(query):
    return query["instance"]["meta"]["truth"]
"""


def askwise(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def write_rows(path, count, labelled, seed=0):
    """Only a and b are alike."""
    rng, centres = np.random.default_rng(seed), {"a": 0, "b": 1.5, "c": 9}
    with Path(path).open("w") as file:
        for at, name in enumerate(rng.choice([*centres], count).tolist()):
            row = {"features": [rng.normal(centres[name]), 1], "meta": {"truth": name}}
            print(json.dumps(row | ({"labels": [name]} if at < labelled else {})), file=file)


def test_a_stream_keeps_one_label_while_its_labels_change(tmp_path):
    place = "--broker", str(tmp_path / "askwise.db"), "--name", "test"

    def exported():
        found = map(json.loads, askwise("export", *place).stdout.splitlines())
        return {row["id"]: row["labels"] for row in found}

    with open_stream(tmp_path / "askwise.db", "test") as stream:
        worker = stream.worker(labels="a,b,c")
        for at, labels in enumerate([["a"], {"b": True}, ["c"], ["a", "b"]]):
            stream.answer({"instance": {"id": str(at), "features": [1, 2, at]}, "labels": labels})
        stream.drain(worker)
        assert (
            "Against the rules: 1 answer" in askwise("configure", "--single-label", *place).stdout
        )
        assert "'3': exactly one label" in askwise("status", *place).stdout
        change = "--add-label", "d", "--retire-label", "c", "--rename-label", "a=z"
        askwise("configure", *change, *place)
        stream.drain(worker)
        stream.send(rows(0, 40))
        stream.drain(worker)
        predictions = stream.predictions()
        assert len(predictions) == 40
        for each in predictions:
            assert each["labels"] == [max(each["probabilities"], key=each["probabilities"].get)]
            assert abs(sum(each["probabilities"].values()) - 1) < 1e-4
        assert stream.queries()[0]["rules"] == [{"kind": "exactly_one", "labels": ["z", "b", "d"]}]

    found = exported()
    assert (found["0"], found["1"]) == (["z"], ["b"])
    assert "2" not in found  # it has not fallen to the new label
    askwise("configure", "--add-label", "c", *place)
    assert exported()["2"] == ["c"]


def test_a_first_sitting_may_aim_at_accuracy(as_a_command):
    Path("by_meta.py").write_text(ORACLE)
    write_rows("rows.jsonl", 200, labelled=30)
    flags = "--oracle", "by_meta:answer", "--single-label", "--until", "accuracy>=0.8"
    assert "accuracy>=0.8 is met" in askwise("label", "rows.jsonl", *flags).stdout


def test_a_file_is_told_of_the_flag_and_gets_a_report_of_accuracy(as_a_command):
    Path("by_meta.py").write_text(ORACLE)
    write_rows("rows.jsonl", 500, labelled=30)
    write_rows("gold.jsonl", 200, labelled=200, seed=1)
    assert HINT in askwise("inspect", "gold.jsonl").stdout
    label = "label", "rows.jsonl", "--oracle", "by_meta:answer", "--out", "out.csv"
    assert HINT in askwise(*label, "--budget", "0").stderr
    done = askwise(*label, "--single-label", "--budget", "400", "--until", "accuracy>=0.9")
    assert HINT not in done.stderr
    assert "accuracy>=0.9 is met" in done.stdout
    for said in done.stdout, askwise("status").stdout, askwise("evaluate", "gold.jsonl").stdout:
        assert "Accuracy: " in said and "taken for" in said and "Micro-F1" not in said
    assert "The commonest confusions" in Path("out.csv.report.html").read_text()

    folder = "--broker", "rows.jsonl.labelling/askwise.db"
    askwise("configure", "--retire-label", "c", "--add-label", "d", *folder)
    askwise(*label, "--budget", "0", "--until", "off")
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        assert {row["askwise:labels"] for row in csv.DictReader(file)} == {"a", "b"}
