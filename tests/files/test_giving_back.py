"""A user's file comes back with columns added, and with nothing else changed."""

import csv
import io
import json
import shutil
import subprocess
import tempfile
import zipfile
from datetime import date
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference

from askwise.service.files import ReadOptions, open_table
from askwise.service.files.table import Added
from askwise.service.files.writing import give_back
from askwise.service.storage.output import OWN_STATE, Output
from support.backlog import BY_KEYWORD, LABELS, broker, label, run, write_csv
from support.data import missing

TEXTS = st.text(st.sampled_from(" \"',;|\t\n=+-@01.aé好<&_😀"), max_size=8)
KINDS = [
    TEXTS,
    st.integers(-(10**14), 10**14),
    st.booleans(),
    st.integers().map(lambda n: n % 999 / 8),
]
TYPED = [
    *KINDS,
    st.dates(),
    st.lists(TEXTS, max_size=2),
    st.binary(max_size=3),
    st.integers(0, 2**63 - 1),
]
FORMULAS = ["=1+1", " =2+2", "+3+3", "-4+4", "@SUM(5)", '=HYPERLINK("x")', "a;=6+6"]
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@st.composite
def tables(draw, kinds=KINDS):
    count = draw(st.integers(1, 5))
    table = {"text": [f"t{draw(TEXTS)}" for _ in range(count)]}
    for at, kind in enumerate(draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=4))):
        table[f"side {at}"] = draw(st.lists(st.none() | kind, min_size=count, max_size=count))
    return table


def rows_of(table):
    return [list(table), *map(list, zip(*table.values(), strict=True))]


def given_back(content, suffix):
    """With each row's number added, two rows at a time."""
    reading = ReadOptions(give_back=True, ignore_columns=["side*"], header=1)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"in{suffix}")).write_bytes(content)
        with open_table(path, reading) as table:
            rows = list(table.rows)
            parts = [
                (rows[at : at + 2], range(len(rows))[at : at + 2]) for at in range(0, len(rows), 2)
            ]
            batches = (Added(some, table.original.take(some), {"n": [*n]}) for some, n in parts)
            output = Output(Path(folder, f"out{suffix}"), OWN_STATE)
            changed = give_back(output, table, {"n": int}, batches)
        return io.BytesIO(output.path.read_bytes()), changed


@quick
@given(tables(), st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_csv(table, delimiter, quoting):
    def parsed(text):
        return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))

    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(
        rows_of(table)
    )
    file, changed = given_back(text.getvalue().encode(), ".csv")
    before, after = parsed(text.getvalue()), parsed(file.read().decode("utf-8-sig"))
    assert [row.pop() for row in after] == ["n", *map(str, range(len(before) - 1))]
    pairs = [pair for rows in zip(before, after, strict=True) for pair in zip(*rows, strict=True)]
    guarded = [(old, new) for old, new in pairs if old != new]
    assert all(new == f"'{old}" and old.strip()[0] in "=+-@" for old, new in guarded)
    assert len(guarded) == changed and not any(
        new.strip().startswith(("=", "@")) for _, new in pairs
    )


@quick
@given(tables([*KINDS, st.dates(min_value=date(1950, 1, 1))]))
def test_xlsx(table):
    def cells(file):
        sheet = openpyxl.load_workbook(file).active
        return [[(c.value, c.data_type, c.number_format) for c in row] for row in sheet]

    book = openpyxl.Workbook()
    for row in rows_of(table):
        book.active.append(row)
    book.save(before := io.BytesIO())
    after = cells(given_back(before.getvalue(), ".xlsx")[0])
    assert [row.pop()[0] for row in after] == ["n", *range(len(after) - 1)]
    assert after == cells(before)


@quick
@given(tables(TYPED), st.integers(1, 5))
def test_parquet(table, group):
    pq.write_table(pa.table(table), before := io.BytesIO(), row_group_size=group)
    after = pq.read_table(given_back(before.getvalue(), ".parquet")[0])
    assert after.drop_columns("n") == pq.read_table(before)
    assert after["n"].to_pylist() == list(range(len(after)))


@quick
@given(tables([*KINDS, st.integers(), st.lists(TEXTS, max_size=2)]))
def test_json(table):
    records = [dict(zip(table, row, strict=True)) for row in rows_of(table)[1:]]
    expected = json.dumps([record | {"n": n} for n, record in enumerate(records)])
    lines = given_back("\n".join(map(json.dumps, records)).encode(), ".jsonl")[0]
    assert json.dumps(list(map(json.loads, lines))) == expected
    assert json.dumps(json.load(given_back(json.dumps(records).encode(), ".json")[0])) == expected


def sit(file, *flags):
    label(file, "--labels", LABELS, "--budget", 3, *BY_KEYWORD, *flags)


def test_predict_keeps_the_columns_and_export_writes_a_workbook(as_a_command):
    write_csv("t.csv", ["Body", "zip"], [("a crash", "007"), ("=thanks\x01\r_x000D_", "")])
    sit("t.csv")
    for _ in range(2):  # its own output is replaced
        run("predict", "t.csv", "--out", "p.xlsx", "--broker", broker("t.csv"))
        run("export", "e.xlsx", "--broker", broker("t.csv"))
    header, first, _ = openpyxl.load_workbook("p.xlsx").active.values
    assert (header[:3], first[:2]) == (("Body", "zip", "labels"), ("a crash", "007"))
    for name in ("p.xlsx", "e.xlsx"):
        with open_table(name) as table:
            texts = {row.instance["text"].replace("\r", "\n") for row in table.rows}
        assert texts == {"a crash", "=thanks\x01\n_x000D_"}


@pytest.fixture
def libreoffice(tmp_path):
    """Opens files and saves them as workbooks, in which a formula shows as one."""
    if not shutil.which("soffice"):
        missing("needs LibreOffice: run tests/files/libreoffice.sh")

    def convert(*files, into="opened", options=()):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        flags = [profile, "--headless", *options, "--convert-to", "xlsx", "--outdir", into]
        subprocess.run(["soffice", *flags, *files], check=True, capture_output=True, timeout=120)
        return [openpyxl.load_workbook(Path(into, file).with_suffix(".xlsx")) for file in files]

    return convert


def shown(sheet, width):
    return [[(c.value, c.data_type, c.number_format) for c in row[:width]] for row in sheet]


def test_libreoffice_shows_the_same_cells_and_runs_no_text(as_a_command, libreoffice):
    book = openpyxl.Workbook()
    book.active.append(["text", "code", "share", "twice"])
    for n, text in enumerate(FORMULAS, 2):
        book.active.append([text, n, 0.15, f"=B{n}*2"])
        book.active[f"A{n}"].data_type = "s"
        book.active[f"B{n}"].number_format, book.active[f"C{n}"].number_format = "00000", "0%"
    (chart := BarChart()).add_data(Reference(book.active, 2, 2, 2, 5))
    book.create_sheet("notes").add_chart(chart)
    book["notes"]["A1"] = "Read me"
    book.save("t.xlsx")
    (before,) = libreoffice("t.xlsx", into="saved")  # now its formulas have values
    sit("saved/t.xlsx", "--out", "book.xlsx")
    write_csv("t.csv", ["text", "sum"], [(text, -1.5) for text in FORMULAS])
    sit("t.csv", "--out", "plain.csv")
    sit("t.csv", "--out", "new.xlsx")

    after, new = libreoffice("book.xlsx", "new.xlsx")
    assert shown(after.worksheets[0], 4) == shown(before.worksheets[0], 4)
    assert (after.worksheets[0]["E1"].value, after["notes"]["A1"].value) == ("labels", "Read me")
    assert [row[0][:2] for row in shown(new.active, 1)[1:]] == [(text, "s") for text in FORMULAS]
    with zipfile.ZipFile("saved/t.xlsx") as old, zipfile.ZipFile("book.xlsx") as ours:
        differ = [name for name in old.namelist() if old.read(name) != ours.read(name)]
    assert differ == ["xl/worksheets/sheet1.xml"]
    assert openpyxl.load_workbook("book.xlsx", data_only=True).worksheets[0]["D2"].value == 4

    unguarded, plain = libreoffice("t.csv", "plain.csv", options=["--infilter=CSV:44/59,34,76"])
    assert unguarded.active["A2"].data_type == "f"
    _, *rows = shown(plain.active, 99)
    assert [(row[0][0].removeprefix("'"), row[1][0]) for row in rows] == [
        (t, -1.5) for t in FORMULAS
    ]
    assert not any(cell[1] == "f" for row in rows for cell in row)
    assert all(0 <= row[-1][0] <= 1 for row in rows)
