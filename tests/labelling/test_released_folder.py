"""A folder and its output as commit 43da121 left them, after a sitting with a budget of 8."""

import tarfile

from support.backlog import BY_KEYWORD, label, read_csv
from support.data import ROOT


def answered():
    rows = read_csv("notes.labelled.csv")
    return {row["id"] for row in rows if row["provenance:source"] == "answer"}


def test_it_keeps_its_answers_and_goes_on():
    with tarfile.open(ROOT / "tests/formats/stream_4/folder.tar.gz") as folder:
        folder.extractall(filter="data")
    before = answered()
    label("notes.csv", "--budget", "10", *BY_KEYWORD)
    assert (len(before), len(answered())) == (8, 10) and before < answered()
