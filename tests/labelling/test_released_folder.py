"""A folder of each format and its output, after a sitting with a budget of 8."""

import tarfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from support.backlog import BY_KEYWORD, broker, label, read_csv, status
from support.data import ROOT
from support.moving import files_with


def answered():
    rows = read_csv("notes.labelled.csv")
    return {row["id"] for row in rows if row["provenance:source"] == "answer"}


def unpack(name):
    with tarfile.open(ROOT / "tests/formats" / name) as folder:
        folder.extractall(filter="data")


@pytest.mark.parametrize("name", ["stream_4/folder.tar.gz", "folder_2.tar.gz"])
def test_it_keeps_its_answers_and_goes_on(name):
    unpack(name)
    before = answered()
    assert ": 0 new" in label("notes.csv", "--budget", "10", *BY_KEYWORD)
    assert (len(before), len(answered())) == (8, 10) and before < answered()
    assert status("notes.csv")["seen"] == len(read_csv("notes.csv"))


def test_an_erasure_reaches_the_copy_of_the_rows_that_format_1_holds():
    unpack("stream_4/folder.tar.gz")
    label("notes.csv", *BY_KEYWORD)
    row = [row for row in read_csv("notes.csv") if row["id"] not in answered()][-1]
    assert files_with(row["text"], Path("notes.csv.labelling"))
    for command in ["erase", row["id"]], ["compact"]:
        words = [*command, "--yes", "--broker", broker("notes.csv")]
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert files_with(row["text"], Path("notes.csv.labelling")) == set()
