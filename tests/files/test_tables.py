import csv
import gzip
import io
import json

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from askwise.service.errors import InputError
from askwise.service.files import ReadOptions, load_dataset, open_table
from askwise.service.files.table import SAMPLE_ROWS

HEADER = ["text", "amount", "country", "billing", "bug"]
CELLS = [
    ["Charged twice, très cher", 1250.5, "de", 1, 0],
    ['It says "no"\nand crashes', None, "fr", 0, 1],
    ["Thanks!", -3, "de", 0, 0],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in CELLS]
FEATURES = [{"amount": 1250.5, "country": "de"}, {"country": "fr"}, {"amount": -3, "country": "de"}]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def as_xlsx(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for place, rows in enumerate(sheets):
        sheet = book.create_sheet(f"part {place}")
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def as_parquet(records):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), file)
    return file.getvalue()


CLEAN = as_csv([HEADER, *CELLS])
SEMICOLONS = as_csv([HEADER, *CELLS], delimiter=";").replace("1250.5", "1.250,5")
SAVED = {
    "tabs": as_csv([HEADER, *CELLS], delimiter="\t"),
    "semicolons": SEMICOLONS,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip with a mark": gzip.compress(CLEAN.encode("utf-8-sig")),
    "title": "Tickets of May,,,,\nExported,2026-05-31\n\n" + CLEAN,
    "empty rows and totals": CLEAN + ",,,,\n\nTotal,1247.5,,1,1\n",
    "typed header": CLEAN.replace("text,amount,", " Text , AMOUNT,"),
    "reversed": as_csv(row[::-1] for row in [HEADER, *CELLS]),
    "index": as_csv([["", *HEADER], *([n, *row] for n, row in enumerate(CELLS))]),
    "words": CLEAN.replace(",1,0", ",Yes,FALSE").replace(",0,1", ",no,true"),
    "marks": CLEAN.replace(",1,0", ",x,").replace(",0,1", ",,1").replace(",0,0", ",,"),
    "money": CLEAN.replace("1250.5", '"$1,250.50"').replace(",,fr", ",n/a,fr"),
    "xlsx": as_xlsx([["Read me first"]], [["Tickets"], [], HEADER, *CELLS]),
    "parquet": as_parquet(RECORDS),
    "json": json.dumps(RECORDS, indent=2),
    "wrapped json": json.dumps({"data": RECORDS, "count": 3}),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="saved"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(save):
    def rows(content, **options):
        with open_table(save(content), ReadOptions(**options)) as table:
            return list(table.rows)

    return rows


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_rows_and_ids(read, way):
    rows = read(SAVED[way])
    assert [row.instance["text"] for row in rows] == [row[0] for row in CELLS]
    assert [row.instance["features"] for row in rows] == FEATURES
    assert [row.labels for row in rows] == [["billing"], ["bug"], []]
    assert [row.id for row in rows] == [row.id for row in read(CLEAN)]


@pytest.mark.parametrize("cell", ["a b|c", "a b; c", '"a b,c"', "\"['a b', 'c']\""])
def test_a_column_of_tags(read, cell):
    content = f"text,Tags\none,{cell}\ntwo,\n"
    assert [row.labels for row in read(content)] == [["a b", "c"], []]
    assert read(content, empty_label="unjudged")[1].labels is None


def test_numbered_columns_of_tags(read):
    rows = read("text,Label 1,Label 2\none,a,b\ntwo,c,\n")
    assert [row.labels for row in rows] == [["a", "b"], ["c"]]


def test_an_empty_cell_beside_noes_is_not_judged(read):
    rows = read("text,a,b\none,1,0\ntwo,,1\nthree,0,\nfour,,\n")
    assert [row.labels for row in rows] == [["a"], {"b": True}, {"a": False}, None]


def test_ids_dates_and_codes_are_not_numbers(read):
    rows = read("customer_id,Ticket ID,day,zip,body\n5,007,2026-01-02,01067,a\n5,8,3.1.26,80331,b")
    assert rows[0].instance == {
        "id": "007",
        "features": {"zip": "01067"},
        "text": "a",
        "meta": {"customer_id": "5", "day": "2026-01-02"},
    }


def test_flags_take_names_numbers_and_ranges(read):
    content = "key,head,rest,n,note,is_a,is_b\nk,Hi,there,7,x y,1,0\n"
    flags = {"id_column": "1", "text_column": ["REST", "2"], "ignore_columns": ["note"]}
    for labels in ("6-7", "6-", "is_*", "is_a,7"):
        [row] = read(content, **flags, label_columns=[labels], category_columns=["n"])
        assert row.instance == {"id": "k", "features": {"n": "7"}, "text": "there\n\nHi"}
        assert row.labels == ["is_a"]


def test_known_labels_tell_a_label_from_a_feature_and_ids_agree(read):
    content = "text,vip,bug\none,1,0\ntwo,0,1\n"
    rows = read(content, known_labels=lambda: ["Bug", "billing"])
    assert [(r.instance["features"], r.labels) for r in rows] == [
        ({"vip": 1}, []),
        ({"vip": 0}, ["bug"]),
    ]
    assert [row.id for row in rows] == [row.id for row in read(content)]
    assert read("text,vip\none,1\n", known_labels=lambda: ["bug"])[0].labels is None


def test_numeric_columns_make_one_matrix_in_any_order(save):
    for content in ("p,q,labels\n1.5,,a\n3,4,b\n", "q,labels,p\n,a,1.5\n4,b,3\n"):
        np.testing.assert_array_equal(load_dataset(save(content)).X, [[1.5, np.nan], [3, 4]])


def test_spellings_of_a_label_count_as_one_or_get_a_warning(save, caplog):
    dataset = load_dataset(save("text,labels\nhi,café\nho, CAFE\u0301\nhm,café.\n"))
    assert dataset.label_names == ("café", "café.")
    assert "'café' and 'café.' count as two labels" in caplog.text


def test_a_file_of_texts_alone_keeps_its_commas(read):
    rows = read("text\nHello, world\nBye, then\n")
    assert [row.instance["text"] for row in rows] == ["Hello, world", "Bye, then"]


def test_a_workbook_with_two_sheets_needs_one_named(read):
    book = as_xlsx([["text"], ["one"]], [["text"], ["two"]])
    with pytest.raises(InputError, match="'part 0', 'part 1'; --sheet"):
        read(book)
    assert read(book, sheet="Part 1")[0].instance["text"] == "two"


LONG = "text,n,a,b\n" + "hi,2,1,\nho,3,0,1\n" * SAMPLE_ROWS


@pytest.mark.parametrize(
    ("content", "cause", "settled_by"),
    [
        ("text;n\na;1,234\n", "line 2: .*1234 or 1.234; --decimal", {"decimal": ","}),
        ("text;n\na;1.234\n", "line 2: .*--decimal", {"decimal": "."}),
        ('text,tags\na,x|y\nb,"y,z"\n', "line 3: .*--tag-separator", {"tag_separator": "|"}),
        ("text,n,vip\na,5,1\n", "'vip' could be a label or a", {"label_columns": ["none"]}),
        ("text,tags,a,b\nt,z,1,0\n", "could be in 'tags', 'a'", {"label_columns": ["tags"]}),
        ("a,b\n1,0\n0,1\n", "every column is 0/1", {"label_columns": ["b"]}),
        ("This is the first one\nBye\n", "line 1: this looks like a row", {"text_column": ["1"]}),
        ("hello\t3\nbye\t4\n", "line 1: this looks like a row", {"text_column": ["1"]}),
        ('text\tn\n"Hi" there\t2\n', "line 2: .*--quote none", {"quote": "none"}),
        ("text,a\nt,1\nt,0\nt,1\nt,maybe\n", "line 5: .*'maybe'", {"category_columns": ["a"]}),
        (
            "text,a,b\n" + "hi,0,1\n" * 20 + "ho,11,0",
            "line 22: 'a' is '11'",
            {"feature_columns": ["a"]},
        ),
        (
            "n,labels\n" + "2,a\n" * 9 + "two,b",
            "line 11: 'n' is 'two'",
            {"category_columns": ["n"]},
        ),
        (LONG + "t,2,1,0\n", "line 2002: .*--empty-label", {"empty_label": "no"}),
        (LONG + "t,2,7,1\n", "line 2002: the label 'a' is '7'", {"label_columns": ["b"]}),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_doubt_names_the_flag_that_settles_it(read, content, cause, settled_by):
    with pytest.raises(InputError, match=cause):
        read(content)
    assert read(content, **settled_by)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text,labels\nfine,a\nHello, world,a\n", "line 3: 3 cells under 2 columns"),
        ("id,text,labels\n1,a,b\n2,first\nsecond\n", "line 4: only 1 of 3 cells"),
        ('text,labels\n"open,a\nb,c\n', "line 2: a quote is not closed"),
        ("text,a,A\nt,1,0\n", "two columns are named 'a'"),
        ("id,text\n1.23457E+11,hi\n", "line 2: a spreadsheet has rounded the id"),
        ('text,labels\nhi,"[0, 1, 0]"\n', "line 2: .*names no labels"),
        ("text,labels\n", "has no rows"),
        (SAVED["xlsx"][:-200], "not a readable .xlsx"),
        (SAVED["parquet"][:-20], "not readable as Parquet"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_broken_file_names_its_fault(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)
