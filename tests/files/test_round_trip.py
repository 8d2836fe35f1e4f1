import csv

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.files import open_table
from support.stream import open_stream

EXAMPLES = [
    ({"id": "=1", "text": "=1+1", "meta": {"k": [1, None]}}, ["bug"]),
    ({"id": "007", "text": ' "é";\r\nb ', "features": {"N": -1.5, "c": "007", "on": True}}, []),
    ({"id": "n/a", "features": [0.1, None, 1e-9]}, {"billing": True}),
    ({"id": " x", "text": "'quoted"}, ["bug"]),
    ({"id": "Total", "text": "null"}, {"billing": True}),
]


def askwise(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_stream("askwise.db", "askwise") as stream:
        worker = stream.worker(partitions=1)
        stream.answer(*({"instance": each, "labels": labels} for each, labels in EXAMPLES))
        stream.drain(worker)
        yield stream


def read(path):
    with open_table(path) as table:
        rows = [(row.instance, row.labels) for row in table.rows]
    return sorted(rows, key=lambda row: [each["id"] for each, _ in EXAMPLES].index(row[0]["id"]))


@pytest.mark.parametrize("name", ["set.csv", "set.xlsx", "set.json", "set.jsonl", "set.parquet"])
def test_an_export_reads_back_the_same(stream, name, caplog):
    askwise("export", name)
    assert read(name) == EXAMPLES
    assert not caplog.messages


def test_so_does_one_that_a_spreadsheet_saved_again(stream, tmp_path):
    askwise("export", "set.csv")
    with (tmp_path / "set.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [[*row, "" if n else "my notes"] for n, row in enumerate(csv.reader(file))]
    with (tmp_path / "again.csv").open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    assert read("again.csv") == EXAMPLES


@pytest.mark.parametrize("command", ["send", "predict"])
def test_the_streams_labels_tell_a_label_from_a_feature(stream, tmp_path, command):
    (tmp_path / "new.csv").write_text("text,vip,Bug\none,1,0\ntwo,0,1\n")
    assert "labels 'Bug'; features 'vip'" in askwise(command, "new.csv").stderr
