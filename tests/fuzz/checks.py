"""What must hold of each parser for any bytes, and some bytes to start from."""

import csv
import io
import json
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from pydantic_core import from_json, to_json

from askwise.service.core.instance import Instance
from askwise.service.errors import InputError
from askwise.service.files import ReadOptions, open_table
from askwise.service.files.columns.labels import read_cell
from askwise.service.files.formats import json as json_format
from askwise.service.files.formats.arff import CellReader
from askwise.service.files.source import InputFile


@contextmanager
def piped(data):
    """Standard input is quicker than a file, and guessing the encoding is not our code."""
    stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(data)))
    with patch("sys.stdin", stdin), patch("chardet.detect", lambda *_, **__: {"encoding": None}):
        yield Path("-")


def rows_of(data, format):
    """None if the file is refused. Any other error is a finding, as is a row a worker refuses."""
    try:
        with piped(data) as path, open_table(path, ReadOptions(format=format)) as table:
            rows = list(table.rows)
    except InputError as error:
        str(error).encode()  # it can be printed
        return None
    for row in rows:
        Instance.from_json(from_json(to_json(row.instance), allow_inf_nan=False))
        assert all(name.strip() for name in from_json(to_json(row.labels or [])))
    return rows


def arff(data):
    """The quick way for lines of bare numbers agrees with the careful way."""
    rows = rows_of(data, "arff")
    with patch.object(CellReader, "_read_plain", side_effect=ValueError):
        assert rows_of(data, "arff") == rows


def libsvm(data):
    """A file that is read reads the same when it is written out plainly."""
    rows_of(data, None)  # a pattern tells this format from the others
    rows = rows_of(data, "libsvm") or []
    lines = [
        ",".join(row.labels)
        + ","
        + "".join(f" {k}:{v}" for k, v in row.instance["features"].items())
        for row in rows
    ]
    again = rows_of("\n".join(lines).encode(), "libsvm") or []
    assert [row[1:] for row in again] == [row[1:] for row in rows]


def json_stream(data):
    """An array is read as `json.loads` reads it, wherever the pieces of the file end."""
    rows_of(data, "json")
    whole = streamed(data, 1 << 16)
    assert streamed(data, 1 + len(data) % 13) == whole
    text = data.decode(errors="replace")
    if not text.lstrip(" \t\r\n").startswith("[") or "\ufeff" in text or b"\0" in data[:4]:
        return
    try:
        expected = json.loads(data.decode(), parse_constant=int)
    except json.JSONDecodeError as error:  # more values, a last comma and odd spaces are allowed
        found = text[error.pos : error.pos + 1]
        assert whole is None or error.msg == "Extra data" or found == "]" or found.isspace()
        return
    except ValueError:
        assert whole is None
        return
    except RecursionError:
        return
    if not all(isinstance(each, dict) for each in expected):
        assert whole is None
    elif whole is None:  # a record with half of a character is refused
        assert b"\\ud" in data.lower()
    elif not any(map(may_wrap_records, expected)):
        assert whole == expected


def streamed(data, piece):
    with piped(data) as path, ExitStack() as files, patch.object(json_format, "_PIECE", piece):
        try:
            source = InputFile(path, ReadOptions(), None, files)
            return [record for _, record in json_format.streamed_objects(source)]
        except InputError:
            return None


def may_wrap_records(record):
    return any(isinstance(each, list) and dict in map(type, each) for each in record.values())


def label_cells(data):
    """Each line is a cell of a file, and then a name in lists as other programs write them."""
    lines = data.decode(errors="replace").split("\n")[:4]
    csv.writer(file := io.StringIO()).writerows([("text", "labels"), *(("a", c) for c in lines)])
    rows_of(file.getvalue().encode(), "csv")
    names = [line.strip() for line in lines if line.strip()]
    escaped = (name.replace("\\", "\\\\").replace('"', '\\"') for name in names)
    postgres = "{" + ",".join(f'"{name}"' for name in escaped) + "}"
    for cell in (names, json.dumps(names), repr(names), repr(tuple(names)), postgres):
        assert read_cell(cell) == names, cell


CHECKS = {"arff": arff, "libsvm": libsvm, "json": json_stream, "cells": label_cells}
SEEDS = {
    "cells": [
        b"bug|billing\n['a b' 'c']\n{a,\"b, c\",NULL}\n<c#><java>",
        b"[0, 1, 1]\narray([1., 0.], dtype=float32)\n__label__a __label__b\nc('a')",
        b'{"a": true, "b": 0}\n[{"name": "x"}]\n{"taxonomy": [["a", "b"]]}\n[np.str_(\'a\')]',
        b"a\nb\na#b\na b",
    ],
    "arff": [
        b"@relation 'r: -C 2'\n@attribute a {0,1}\n@attribute b {0,1}\n@attribute x numeric\n"
        b"@attribute y {0,1}\n@data\n1,0,0.5,1\n0,?,1e3,0\n",
        b"@relation 'r: -C -1'\n@attribute id real\n@attribute x numeric\n@attribute y {1,0}\n"
        b"@attribute a numeric\n@data\n{0 1,1 2.5,3 1}\n{}\n{1 ?, 2 0}\n",
        b"% note\n@relation 'r -C 1'\n@attribute 'a b' {no,yes}\n@attribute t string\n"
        b"@attribute d date\n@attribute c {u,'v w'}\n@data\nyes,'it\\'s \\u00e9',2020,'v w' % c\n",
        b"@relation 'r: -C 1'\n@attribute a {0,1}\n@attribute c {u,v}\n@data\n{0 1,1 v}\n{0 0}\n",
    ],
    "libsvm": [b"2 9 3\n0,2 1:0.5 7:1e-3 # note\n 3:1\n", b"+1, 2.0 qid:4 0:-1 12:.5\r\n-1 4:0\n"],
    "json": [
        b'[{"id": 1, "text": "a\\ud83d\\ude00\\n", "labels": ["x"]},\n{"text": "b", "meta": {}}]',
        b'[{"features": [1.5e3, -2, null, true], "labels": {"x": true, "y": false}}]',
        b'{"data": [{"body": "a", "tags": "x|y", "n": 12345}], "count": 1.25e+10, "next": null}',
        b'{"instance": {"id": "a", "features": {"k": "1"}}, "labels": []}\n{"text": "b"}',
    ],
}
