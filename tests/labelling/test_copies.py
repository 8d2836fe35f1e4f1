"""A row counts in the report as often as it stands in the file."""

import json
from pathlib import Path

from support.backlog import BY_KEYWORD, LABELS, label, texts, write_csv


def test_a_row_with_many_copies_is_checked_once_and_counts_for_all():
    rows = [(text, "") for text in texts(200) + ["thanks a lot"] * 800] + [
        ("my bill", "billing")
    ] * 50
    write_csv("t.csv", ["text", "labels"], rows)
    label("t.csv", "--labels", LABELS, "--budget", 40, *BY_KEYWORD)
    report = json.loads(Path("t.labelled.csv.report.json").read_text())
    assert (report["rows"], report["answers"], report["answered_rows"]) == (1050, 40, 889)
    for name, total in ("praise", 850), ("billing", 100):
        count = report["labels"][name]["count"]
        assert total - 50 < count["low"] <= total <= count["high"] < total + 100
