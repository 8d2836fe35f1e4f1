"""Small, model-written files in the shapes that people bring, and others of their kinds."""

import csv
import datetime
import json
import shutil
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from askwise.service.errors import InputError
from askwise.service.files import ReadOptions, open_table
from support.backlog import label, ledger, read_csv, run, write_csv

FOLDER = Path(__file__).with_name("reported")
KEYWORDS = {"billing": "charged", "bug": "crash", "shipping": "courier"}
CHARGED = "I was charged twice for my monthly plan"


@pytest.fixture(autouse=True)
def files(as_a_command, tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    Path("keywords_of_reported.py").write_text(
        f"def answer(query):\n    text = query['instance']['text']\n"
        f"    return [name for name, word in {KEYWORDS}.items() if word in text]"
    )


def sit(file, *flags, labels="billing,bug,shipping", budget=6):
    oracle = "keywords_of_reported:answer"
    return label(file, "--labels", labels, "--budget", budget, "--oracle", oracle, *flags)


def read(file, labels=KEYWORDS, **options):
    reading = ReadOptions(known_labels=lambda: list(labels), to_be_labelled=True, **options)
    with open_table(file, reading) as table:
        return list(table.rows)


def texts(file, **options):
    return [row.instance["text"] for row in read(file, **options)]


def cells(file, **dialect):
    with Path(file).open(newline="", encoding="utf-8-sig") as text:
        return list(csv.reader(text, **dialect))


def sheet_of(file):
    return [
        [(c.value, c.number_format) for c in row] for row in openpyxl.load_workbook(file).active
    ]


def workbook(file, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file)


def test_short_answers_are_the_text_and_a_blank_one_costs_no_query():
    said = sit("short-answers.xlsx", budget=24)
    _, *rows = openpyxl.load_workbook("short-answers.labelled.xlsx").active.values
    assert rows[0][:4] == (1, "charged twice", "billing", "answer")
    blank = [row for row in rows if not row[1]]
    assert {row[2:4] for row in blank} == {(None, "blank")} and f"{len(blank)} blank" in said
    assert len(ledger("short-answers.xlsx").queries.first) == 24 - len(blank)


def test_short_answers_beside_other_columns_get_a_question():
    rows = [(n % 5 + 2, "de", ["crashes", "charged", "courier", ""][n % 4]) for n in range(12)]
    write_csv("t.csv", ["stars", "country", "Why?"], rows)
    with pytest.raises(InputError, match=r"which column is the text.*'country', 'Why\?'"):
        sit("t.csv")
    assert "which column is the text" in run("inspect", "t.csv").stdout
    assert "3 blank" in sit("t.csv", "--text-column", "Why?")
    assert "and 3 blank" in run("inspect", "t.csv").stdout  # with the flag that was given


def test_declared_features_make_a_row_without_text_count():
    write_csv("t.csv", ["stars", "text"], [(2, "a crash"), (3, "")])
    run(
        "label",
        "t.csv",
        "--labels",
        "a",
        "--oracle",
        "support.backlog:nothing",
        "--feature-columns",
        "stars",
    )
    assert [row["provenance:source"] for row in read_csv("t.labelled.csv")] == ["answer"] * 2


def test_references():
    sit("papers.ris")
    rows = read_csv("papers.ris.labelled.csv")
    assert (len(rows), rows[0]["authors"], rows[0]["year"]) == (8, "Doe, J.", "2020")
    assert read("papers.ris")[0].instance.keys() == {"id", "text"}
    assert texts("papers.ris")[0] == f"Study 1 of complaints\n\n{CHARGED}."
    other = Path("papers.ris").read_text().replace("TI  -", "T1  -").replace("AB  -", "N2  -")
    Path("saved.txt").write_text(f"Provider: a library\n\n{other}", "utf-8-sig", newline="\r\n")
    assert texts("saved.txt") == texts("papers.ris")
    Path("cut.ris").write_text(other[: other.rindex("ER  -")])
    with pytest.raises(InputError, match="does not end with ER"):
        read("cut.ris")


def test_a_declared_name_is_a_label_whatever_it_looks_like():
    names = ["Severe", "Mild", "None", "NA"]
    assert [row.labels for row in read("label-none.csv", names)] == [[n] for n in names] * 6
    sit("label-comma.csv", labels="label-comma.labels.txt", budget=0)
    assert read_csv("label-comma.labelled.csv")[0]["askwise:labels"] == "Fees, charges and refunds"


@pytest.mark.parametrize(
    ("names", "written"),
    [
        (["yes", "no"], [["yes"], ["no"]]),
        (["0", "1"], [["0"], ["1"]]),
        (["a", "b", "a/b", "a b"], [["a"], ["b"], ["a/b"], ["a b"]]),
        (["x, y", "x", "(z", "[q]"], [["x, y", "(z"], ["x", "x, y"], ["[q]"], ["x"]]),
        (["-", "?"], [["-"], ["?", "-"]]),
    ],
)
def test_other_such_names(names, written):
    write_csv("t.csv", ["text", "label"], [("hi", ", ".join(each)) for each in written])
    assert [row.labels for row in read("t.csv", names)] == written


def test_a_column_of_the_labels_names_is_not_silently_a_feature():
    write_csv("t.csv", ["text", "theme"], [("a", "bug|billing"), ("b", ""), ("c", "Bug")])
    with pytest.raises(InputError, match=r"'theme' holds the labels' names.*--label-columns"):
        read("t.csv")
    assert read("t.csv", label_columns=["theme"])[0].labels == ["bug", "billing"]
    assert read("t.csv", label_columns=["none"])[0].labels is None


def test_a_column_named_after_a_label_holds_its_judgements():
    rows = read("part-minus-one.csv", ["included"])
    assert [row.labels for row in rows] == [["included"], [], [], []] * 2 + [None] * 16
    assert not any("features" in row.instance for row in rows)
    write_csv("t.csv", ["text", "bug"], [("a", 1), ("b", -1)])
    with pytest.raises(InputError, match=r"never 0.*--empty-label"):
        read("t.csv")
    assert read("t.csv", empty_label="no")[1].labels == []
    write_csv("t.csv", ["text", "bug"], [("a", "maybe"), ("b", "surely")])
    with pytest.raises(InputError, match="the label 'bug' is 'maybe'"):
        read("t.csv")


@pytest.mark.parametrize(("file", "depth"), [("surveymonkey.csv", 2), ("qualtrics.csv", 3)])
def test_a_surveys_header_of_several_rows(file, depth):
    assert (len(texts(file)), texts(file)[0]) == (24, CHARGED)
    assert texts(file, header=1) == texts(file)
    sit(file)
    before, after = cells(file), cells(file.replace(".", ".labelled."))
    width = len(before[0])
    assert [row[:width] for row in after] == before and len(set(map(len, after))) == 1
    assert [bool(row[width + 1]) for row in after] == [True, *[False] * (depth - 1), *[True] * 24]
    workbook("t.xlsx", before[:2] + before[depth:])  # Qualtrics has two rows there
    sit("t.xlsx")
    assert texts("t.xlsx") == texts("t.labelled.xlsx") == texts(file)


def test_a_first_row_with_gaps_is_no_header():
    write_csv("t.csv", ["text", "bug", "billing"], [("first", "", "n/a"), *[("next", 1, 0)] * 5])
    assert len(read("t.csv")) == 6


def test_merged_cells_above_the_header():
    rows = read("merged-header.xlsx")
    assert (len(rows), rows[0].instance, rows[0].labels) == (
        24,
        {"id": "1", "text": CHARGED},
        ["billing"],
    )


def test_repeated_titles():
    sit("forms.csv")
    assert [row[:6] for row in cells("forms.labelled.csv")] == cells("forms.csv")
    assert texts("forms.csv")[0] == f"{CHARGED}\n\n{CHARGED}"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("这个月被重复扣费了", "gbk"),
        ("Деньги списали дважды", "cp1251"),
        ("Zażółć gęślą jaźń", "cp1250"),
    ],
)
def test_garbled_text_is_not_learned(text, encoding):
    Path("t.csv").write_text("text\n" + f"{CHARGED}\n" * 50 + text, encoding)
    with pytest.raises(InputError, match=r"line 52: .*--encoding"):
        read("t.csv")
    assert texts("t.csv", encoding=encoding)[-1] == text


def test_chinese_is_refused_until_its_encoding_is_named():
    with pytest.raises(InputError, match="may be gb18030; --encoding"):
        sit("chinese-gbk.csv")
    sit("chinese-gbk.csv", "--encoding", "gb18030")
    assert "重复扣费" in cells("chinese-gbk.labelled.csv")[1][1]


def test_one_text_a_line():
    sit("lines.txt")
    lines = Path("lines.txt").read_text().splitlines()
    assert [row["text"] for row in read_csv("lines.txt.labelled.csv")] == lines
    Path("t.txt").write_text('Hi, there\n"Well, no\n\nYes, please\n')
    assert texts("t.txt") == ["Hi, there", '"Well, no', "Yes, please"]
    Path("t.txt").write_text("key,note\nk,this is a table\n")
    assert texts("t.txt") == ["this is a table"]


def test_a_folder_of_texts():
    sit("folder", budget=3)
    Path("folder/more").mkdir()
    Path("folder/more/new.md").write_text("It crashes")
    assert "7 rows: 1 new" in sit("folder", budget=4)
    rows = read_csv("folder.labelled.csv")
    assert [row["id"] for row in rows[:2]] == ["more/new.md", "note-1.txt"]
    assert rows[1]["text"] == f"{CHARGED}.\nPlease look into it."


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "<!DOCTYPE html>\n<html>Sign in, please</html>"),
        ("t.pdf", "%PDF-1.7\n1 0 obj"),
        ("t.txt", "@article{a,\n title={A},\n}"),
        ("t.txt", "PMID- 1\nTI  - A"),
        ("t.md", "# Notes\nFirst, this\nThen, that\n"),
        ("t.yaml", "- text: a\n- text: b\n"),
    ],
)
def test_what_is_no_table_is_not_read_as_one(name, content):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=r"no table|export it as RIS"):
        read(name)


def test_side_columns_that_cannot_be_read_block_nothing(caplog):
    odd = {
        "text": ["a crash", "charged"],
        "photo": [b"\xff\xd8", b"ok"],
        "parts": [[b"\xff"], []],
        "at": pa.array([1, 2], pa.timestamp("ns")),
        "never": pa.array([2**50, 0], pa.timestamp("ms")),
    }
    pq.write_table(pa.table(odd), "t.parquet")
    for out in ("o.parquet", "o.jsonl", "o.csv"):
        sit("t.parquet", "--out", out)
    assert pq.read_table("o.parquet").select(list(odd)) == pq.read_table("t.parquet")
    assert read("t.parquet", ignore_columns=list(odd)[1:])[0].instance.keys() == {"id", "text"}
    with pytest.raises(InputError, match=r"line 1: .*not UTF-8"):
        read("t.parquet", text_column=["photo"])
    rows = [["a", 2.5], ["b", "#DIV/0!"], ["c", "ask Bob", None, "a remark"], *[["d", 3]] * 3]
    workbook("t.xlsx", [["text", "sum"], *rows])
    found = [row.instance.get("features") for row in read("t.xlsx")]
    assert found[:4] == [{"sum": 2.5}, None, None, {"sum": 3}]


def test_parquet_keeps_its_schema():
    sit("typed.parquet")
    before, after = pq.read_table("typed.parquet"), pq.read_table("typed.labelled.parquet")
    assert after.select(before.column_names).equals(before, check_metadata=True)


def test_a_workbook_keeps_its_cells_and_their_formats():
    sit("typed.xlsx")
    before, after = sheet_of("typed.xlsx"), sheet_of("typed.labelled.xlsx")
    assert [row[:8] for row in after] == before and after[0][8][0] == "labels"
    assert after[1][2] == (datetime.datetime(2026, 3, 1), "yyyy-mm-dd")


def test_an_edited_workbook_is_offered_as_corrections():
    sit("typed.xlsx")
    book = openpyxl.load_workbook("typed.labelled.xlsx")
    book.active["I2"] = "bug|shipping"
    book.create_sheet("mine").append(["a", "b"])
    book.save("typed.labelled.xlsx")
    assert "the labels of 1 row." in sit("typed.xlsx")
    assert json.loads(Path("typed.labelled.corrections.jsonl").read_text())["instance"]["id"] == "1"


def test_a_csv_keeps_its_separator_and_decimal_mark():
    sit("semicolon.csv")
    before, after = (
        Path(f).read_text().splitlines() for f in ("semicolon.csv", "semicolon.labelled.csv")
    )
    assert all(line.startswith(f"{own};") for own, line in zip(before, after, strict=True))
    assert after[1].rpartition(";")[2].startswith("0,")


def test_the_run_says_how_many_cells_it_had_to_change():
    said = sit("tweets.csv")
    pairs = zip(cells("tweets.csv"), cells("tweets.labelled.csv"), strict=True)
    changed = [(a, b) for own, row in pairs for a, b in zip(own, row, strict=False) if a != b]
    assert all(new == f"'{old}" and old.strip()[0] in "=+-@" for old, new in changed)
    assert f"before {len(changed)} cells" in said and ".xlsx, .jsonl or .parquet" in said
    assert {old for old, _ in changed}.isdisjoint(["-5%", "-3", "-.5", "-"])
    assert "was put" not in sit("tweets.csv", "--out", "t.xlsx")
    assert [[c[0] for c in row[:6]] for row in sheet_of("t.xlsx")] == cells("tweets.csv")


def test_inspect_shows_what_label_will_do():
    shown = run("inspect", "part-minus-one.csv", "--labels", "included", "--json").stdout
    found = json.loads(shown)
    assert (found["labelled_rows"], found["output"]) == (8, "part-minus-one.labelled.csv")
    assert [row["labels"] for row in found["first_rows"]] == [["included"], [], []]
    assert f"Study 0 of complaints\\n\\n{CHARGED}" in run("inspect", "part-minus-one.csv").stdout
