"""What becomes of an output that the user has edited, or that another folder wrote."""

import csv
import json
import shlex
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from support.backlog import BY_KEYWORD, LABELS, label, read_csv, texts, write_csv

OUT = Path("t.labelled.csv")


def sit(*flags):
    return label("t.csv", "--labels", LABELS, "--budget", 12, *BY_KEYWORD, *flags)


def save(rows, **dialect):
    with OUT.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def take_corrections(said):
    (command,) = [line for line in said.splitlines() if line.strip().startswith("askwise send")]
    assert CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False).exit_code == 0


def labels_by_id():
    return {row["id"]: set(filter(None, row["labels"].split("|"))) for row in read_csv(OUT)}


@pytest.fixture
def rows():
    write_csv("t.csv", ["id", "text"], [(f"{n:05}", text) for n, text in enumerate(texts(40))])
    sit()
    return read_csv(OUT)


def test_an_untouched_output_is_replaced_with_no_word(rows):
    assert "kept as" not in sit("--budget", 16)
    assert [path for path in Path().glob("t.labelled*") if ".report." not in path.name] == [OUT]


def test_edits_are_kept_and_can_be_taken_as_corrections(rows):
    first = {row["provenance:source"]: row for row in rows}
    first["answer"]["labels"], first["model"]["labels"] = "Bug | praise", "billing|bug"
    save(rows)
    edited = OUT.read_bytes()
    said = sit()
    assert "kept as t.labelled.kept.csv" in said and "the labels of 2 rows" in said
    assert Path("t.labelled.kept.csv").read_bytes() == edited
    take_corrections(said)
    sit()
    assert labels_by_id()[first["answer"]["id"]] == {"bug", "praise"}
    assert labels_by_id()[first["model"]["id"]] == {"billing", "bug"}


def test_edits_are_found_after_a_spreadsheet_has_sorted_and_respelled_the_rows(rows):
    rows[7]["labels"] = "billing|praise"
    for row in rows:
        row["id"], row["note"] = int(row["id"]), "seen"
        row |= {name: row[name].replace(".", ",") for name in row if name.startswith("prob")}
    save(rows[:2:-1], delimiter=";")
    said = sit()
    assert "the labels of 1 row." in said
    take_corrections(said)
    sit()
    assert labels_by_id()["00007"] == {"billing", "praise"}


def test_an_unknown_label_is_counted_and_earlier_copies_stay(rows):
    for kept in ("t.labelled.kept.csv", "t.labelled.kept-2.csv"):
        rows[0]["labels"] = kept
        save(rows)
        said = sit()
        assert "1 edited row cannot be taken" in said and "askwise send" not in said
        assert read_csv(kept)[0]["labels"] == kept
    assert read_csv("t.labelled.kept.csv")[0]["labels"] == "t.labelled.kept.csv"


def test_the_labels_of_an_older_output_are_no_edits():
    write_csv("t.csv", ["id", "text"], enumerate(texts(40)))
    sit("--budget", "1 total")
    older = read_csv(OUT)
    sit()
    assert [row["labels"] for row in older] != [row["labels"] for row in read_csv(OUT)]
    save(older)
    said = sit()
    assert "kept as" in said and "askwise send" not in said


def test_the_output_of_a_folder_that_is_gone_is_kept(rows):
    shutil.rmtree("t.csv.labelling")
    assert "kept as t.labelled.kept.csv" in sit("--budget", "1 total")
    assert read_csv("t.labelled.kept.csv") == rows


def test_any_other_file_in_its_place_is_kept(rows):
    Path("mine.parquet").write_bytes(b"\0mine")
    assert "kept as mine.kept.parquet" in sit("--out", "mine.parquet")
    assert Path("mine.kept.parquet").read_bytes() == b"\0mine"


def test_a_correction_beats_the_labels_in_the_input():
    write_csv("t.csv", ["id", "text", "labels"], [("a", "a crash", "bug"), ("b", "thanks", "")])
    sit()
    rows = read_csv(OUT)
    rows[0]["askwise:labels"] = "billing"
    save(rows)
    take_corrections(sit())
    sit()
    assert read_csv(OUT)[0]["askwise:labels"] == "billing"


@pytest.mark.parametrize("out", [Path("o.jsonl"), Path("o.parquet")])
def test_edits_are_found_in_the_other_formats(rows, out):
    sit("--out", out)
    if out.suffix == ".jsonl":
        rows = list(map(json.loads, out.read_text().splitlines()))
        rows[3]["labels"] = ["bug", "praise"]
        out.write_text("\n".join(map(json.dumps, rows)))
    else:
        rows = pq.read_table(out).to_pylist()
        rows[3]["labels"] = "bug|praise"
        pq.write_table(pa.Table.from_pylist(rows), out)
    assert "the labels of 1 row." in sit("--out", out)
    correction = json.loads(Path("o.corrections.jsonl").read_text())
    assert correction["instance"]["id"] == "00003"
    assert correction["labels"] == {"billing": False, "bug": True, "praise": True}
