"""The file that `askwise label` writes."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl import Workbook

from askwise.service.files import load_dataset
from support.backlog import BY_KEYWORD, LABELS, label, read_csv, texts, write_csv


def labelled(file, *flags):
    label(file, "--labels", LABELS, "--budget", 9, *BY_KEYWORD, *flags)


def test_cells_stay_as_written_and_formulas_stay_text():
    rows = [["007", "=cmd|' /C calc'!A0 crash", "-1.50", "@home"], ["8", "thanks", "2", "-2+3"]]
    write_csv("t.csv", ["id", "text", "sum", "=note"], rows)
    labelled("t.csv", "--ignore-columns", "=note")
    first, second = Path("t.labelled.csv").read_text("utf-8-sig").splitlines()[1:]
    assert first.startswith(""""007","'=cmd|' /C calc'!A0 crash",-1.50,"'@home","bug","answer",""")
    assert second.startswith("""8,"thanks",2,"'-2+3","praise","answer",""")
    assert "'=note" in read_csv("t.labelled.csv")[0]
    assert [row[1] for row in rows] == list(load_dataset("t.labelled.csv").X)


def test_a_warning_about_the_file_is_given_once():
    Path("t.csv").write_bytes("text\nDie App stürzt ab, schöne Grüße\n".encode("cp1252"))
    assert label("t.csv", "--labels", LABELS, *BY_KEYWORD).count("Windows-1252") == 1
    assert read_csv("t.labelled.csv")[0]["text"].endswith("Grüße")


def test_arff_rows_come_out_with_their_vectors():
    Path("t.arff").write_text("@relation 't: -C 0'\n@attribute a numeric\n@data\n1\n-3\n")
    label("t.arff", "--labels", LABELS, "--budget", 0, *BY_KEYWORD)
    assert [json.loads(row["features"]) for row in read_csv("t.arff.labelled.csv")] == [[1], [-3]]


def test_json_records_keep_their_shape_and_late_fields_get_a_column():
    records = [{"id": n, "text": text, "by": {"age": n}} for n, text in enumerate(texts(3))]
    records[2]["late"] = [1, 2]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    labelled("t.jsonl")
    rows = list(map(json.loads, Path("t.labelled.jsonl").read_text().splitlines()))
    assert all(own.items() <= row.items() for own, row in zip(records, rows, strict=True))
    assert (rows[1]["labels"], rows[1]["provenance"]["source"]) == (["bug"], "answer")
    labelled("t.jsonl", "--out", "flat.csv")
    found = [(row["by"], row["late"]) for row in read_csv("flat.csv")]
    assert found == [('{"age":0}', ""), ('{"age":1}', ""), ('{"age":2}', "[1,2]")]


def test_parquet_keeps_its_numbers():
    own = {"id": [1, 2, 3], "text": texts(3), "price": [1.5, None, -2.0]}
    pq.write_table(pa.table(own), "t.parquet")
    labelled("t.parquet")
    expected = own | {"labels": ["billing", "bug", "praise"]}
    assert expected.items() <= pq.read_table("t.labelled.parquet").to_pydict().items()


def test_a_workbook_with_a_partly_judged_row():
    book = Workbook()
    for row in (["text", "bug", "billing"], ["an invoice crash", 1, None], ["thanks", None, None]):
        book.active.append(row)
    book.save("t.xlsx")
    labelled("t.xlsx", "--label-columns", "bug,billing", "--out", "o.csv")
    first, second = read_csv("o.csv")
    assert (first["provenance:source"], first["provenance:answered"]) == ("mixed", "bug")
    assert "bug" in first["labels"].split("|")
    assert (first["bug"], second["labels"], second["provenance:source"]) == (
        "1",
        "praise",
        "answer",
    )
