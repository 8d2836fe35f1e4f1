"""Checking a poll all at once must give what reading instance by instance gives."""

import json
import re

import numpy as np
import pytest
import scipy.sparse as sp

from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance, check_width
from askwise.service.errors import Rejected
from askwise.service.serialization.formats.json import items_of, parse_record
from askwise.service.serialization.instances import InstanceReader
from askwise.service.settings.fields import FieldMap
from askwise.service.transports.base import Record

GOOD = {"id": "a", "features": [0.1, -2, 3e-7]}
PLAIN = [
    GOOD,
    {"id": 7, "features": [True, 0, 10**25]},
    {"features": [1, 2, 3]},
    {"id": "é", "features": [1, 2, 3], "text": None, "meta": None, "unknown": [1]},
    {
        "id": "t",
        "text": "Charged twice \N{EURO SIGN}",
        "meta": {"queue": "eu", "tags": [1, {"a": None}]},
    },
    {"id": "v", "features": [1, 2, 3], "text": "", "meta": {}},
    {"id": "n", "features": {"price": 3.5, "country": "de", "more": {"tags": ["a"]}}},
]
VECTORS = [[1, 2], [1, 2, 3, 4], [], "123", {"a": 1, "b": 2, "c": 3}, 5, None]
VALUES = [None, "3", [3], float("nan"), float("inf"), -1e31, 10**400]
IDS = ["", "x" * 1001, "x" * 1000, True, 1.5, ["a"], "\ud800"]
DEEP = [json.loads('{"a":' * depth + "1" + "}" * depth) for depth in (32, 33)]
TREES = [*({"a": [value]} for value in [*VALUES, "\ud800", "x" * 4000]), {"\ud800": 1}, *DEEP]
UNUSUAL = [
    *(GOOD | {field: tree} for field in ("features", "meta") for tree in TREES),
    *(GOOD | {"text": text} for text in ("\ud800", "x" * 3000, "\0" * 700, ["a"])),
    *({"features": vector, "text": "a"} for vector in ([], [None] * 3, [0.1] * 1000)),
    *(GOOD | {"features": vector} for vector in VECTORS),
    *(GOOD | {"features": [1, value, 3]} for value in VALUES),
    *(GOOD | {"id": id_} for id_ in IDS),
    *(GOOD | {field: value} for field in ("text", "meta") for value in ("", "words", {}, 0)),
    *({"id": "b"}, {"instances": 3}, "features", 3, None, [1, 2, 3]),
]


def records(*values):
    encoded = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in values]
    return [Record("in", at % 2, at, 0, None, value) for at, value in enumerate(encoded)]


def one_by_one(reader, delivered):
    instances, partitions, faults = [], [], []
    for record in delivered:
        try:
            items = items_of(parse_record(record.value))
        except Rejected as error:
            faults.append((record.offset, error.reason, str(error)))
            continue
        for index, item in enumerate(items):
            try:
                instance = reader.instance(reader.fields.standard(item), record, index)
                check_width(instance.width, 3)
            except Rejected as error:
                faults.append((record.offset, error.reason, str(error)))
            else:
                instances.append(instance)
                partitions.append(record.partition)
    return Batch.of(instances, np.array(partitions, dtype=int)), faults


def read_both_ways(delivered, **fields):
    reader = InstanceReader(FieldMap(**fields), max_bytes=4000)
    (batch, faults), (slow, slow_faults) = (
        reader.instances(delivered, 3),
        one_by_one(reader, delivered),
    )
    causes = [
        (f.record.offset, f.reason, re.sub(r"^instances\[\d+\]: ", "", f.error)) for f in faults
    ]
    assert sorted(causes) == sorted(slow_faults)
    assert batch.partitions.tolist() == slow.partitions.tolist()
    for row in range(len(slow)):
        assert batch.instance(row).to_json() == slow.instance(row).to_json()
    assert batch.features.texts == slow.features.texts
    assert batch.features.blocks.keys() == slow.features.blocks.keys()
    for name, block in slow.features.blocks.items():
        if sp.issparse(block):
            assert not (block != batch.features.blocks[name]).nnz
        else:
            np.testing.assert_array_equal(block, batch.features.blocks[name])
    return batch


def test_usual_instances_in_any_envelope_are_read_the_same():
    batch = read_both_ways(records({"instances": PLAIN}, [], PLAIN, *PLAIN))
    assert len(batch) == 3 * len(PLAIN)
    assert batch.ids[:3] == ["a", "7", "in-0-0-2"]


@pytest.mark.parametrize("fields", [FieldMap(), FieldMap(metas=("unknown",))])
def test_only_the_faulty_instance_is_read_on_its_own(fields, monkeypatch):
    read, from_json = [], Instance.from_json
    monkeypatch.setattr(
        Instance, "from_json", lambda *given: read.append(given) or from_json(*given)
    )
    delivered = records(PLAIN * 50, [*PLAIN, {"id": "bad", "text": "a", "meta": 3}], b"{", *PLAIN)
    batch, faults = InstanceReader(fields, 500_000).instances(delivered, 3)
    assert [value["id"] for value, _ in read] == ["bad"]
    assert (len(batch), len(faults)) == (52 * len(PLAIN), 2)


@pytest.mark.parametrize("item", UNUSUAL, ids=lambda item: ascii(item)[-40:])
def test_an_unusual_instance_is_read_the_same(item):
    read_both_ways(records([GOOD, item, *PLAIN], item))


@pytest.mark.parametrize("value", [b"", b"{", b"\xff", b"[" * 5000])
def test_a_broken_record_is_read_the_same(value):
    assert len(read_both_ways(records(GOOD, value))) == 1


def test_fields_that_the_settings_name_are_followed():
    assert read_both_ways(records(GOOD | {"key": "k"}), id="key").ids == ["k"]
