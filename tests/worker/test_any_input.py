"""Whatever the bytes, a record gives a result or a dead letter."""

import json
import tracemalloc

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from askwise.service.core.state.entries import FutureFormat, decode_entry, encode_entry
from askwise.service.core.state.ledger import Outcome
from askwise.service.errors import REASONS
from askwise.service.messages import DeadLetter
from askwise.service.serialization.answers import read_answers
from askwise.service.serialization.instances import MAX_FAULTS_A_RECORD, InstanceReader
from askwise.service.serialization.write import Outbox
from askwise.service.settings import Settings, Topics
from askwise.service.settings.fields import FieldMap
from askwise.service.transports.base import Record
from support.journal import Folding, answered, asked

quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)
texts = st.text(st.characters(categories=["L", "N", "Z", "Cc", "Cs"]), max_size=5)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)
)
instances = st.fixed_dictionaries(
    {},
    optional={
        "id": texts | values,
        "features": st.lists(st.floats() | scalars, min_size=2, max_size=2) | values,
        "text": texts | values,
        "meta": st.dictionaries(texts, values, max_size=2) | values,
    },
)
names = st.sampled_from(["a", " B", "c", "d"])
answers = st.fixed_dictionaries(
    {"id": st.just("x") | texts | values},
    optional={
        "labels": st.lists(names) | st.dictionaries(names, scalars) | values,
        "skip": st.booleans() | values,
        "annotator": texts | values,
        "instance": instances | values,
    },
)


@st.composite
def records(draw, documents):
    raw = json.dumps(draw(documents | values)).encode()
    at = draw(st.integers(0, len(raw)))
    spliced = raw[:at] + draw(st.binary(max_size=3)) + raw[at + 1 :]
    return draw(st.sampled_from([raw, raw, raw, spliced]) | st.binary(max_size=30))


class SmallTopics:
    def max_record_bytes(self, topic):
        return 20_000


OUTBOX = Outbox(SmallTopics(), Topics.of(Settings()))


def record(value):
    return Record("topic", 0, 0, 0, None, value)


def assert_publishable(faults):
    for fault in faults:
        value = OUTBOX.dead_letter(fault).value
        assert len(value) <= 20_000
        assert DeadLetter.model_validate_json(value).reason in REASONS


@quick
@given(records(instances | st.lists(instances, max_size=4)), st.booleans())
@example(b'{"instances": null, "text": "a"}', False)
@example(b'{"id": 1%s, "text": "a"}' % (b"0" * 5000), False)
def test_instances(value, renamed):
    fields = FieldMap("meta.a", ("text", "id"), ("meta",)) if renamed else FieldMap()
    batch, faults = InstanceReader(fields, 10_000).instances([record(value)], 2)
    assert_publishable(faults)
    if not faults and not len(batch):
        assert json.loads(value) in ([], {"instances": []})
    folding = Folding()
    for row in range(len(batch)):
        entry = answered(batch.ids[row], at=row, instance=batch.instance(row))
        assert folding.fold(decode_entry(encode_entry(entry))) is Outcome.ACCEPTED


@quick
@given(records(answers))
def test_answers(value):
    folding = Folding()
    folding.fold(asked("x"))
    proposals, faults = read_answers(
        InstanceReader(FieldMap(), 10_000), [record(value)], folding.ledger
    )
    assert len(proposals) + len(faults) == 1
    assert_publishable(faults)
    for _, entry in proposals:
        assert folding.fold(decode_entry(encode_entry(entry))) is Outcome.ACCEPTED


@quick
@given(st.sampled_from([asked("y"), answered("x", ["a"])]), st.data())
def test_journal_entries(entry, data):
    fields = json.loads(encode_entry(entry))
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(values | instances)
    folding = Folding()
    folding.fold(asked("x"))
    try:
        folding.fold(decode_entry(json.dumps(fields).encode()))
    except FutureFormat:
        assert fields["v"] > 1
    else:
        assert folding.ledger.offset == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece", [b"[", b'{"a":', b'"\\', b'\\"', b"0,", b"{},", b"[],", b"9", b"\xff", b'"', b"[]]"]
)
def test_a_large_hostile_record_takes_bounded_memory(piece):
    """A parser that backtracked would also run into the test's timeout here."""
    value = b"[" + piece * (100_000 // len(piece)) + b"0]"
    tracemalloc.start()
    batch, faults = InstanceReader(FieldMap(), 10_000).instances([record(value)], 2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not len(batch) and 0 < len(faults) <= MAX_FAULTS_A_RECORD + 1
    assert peak < 100 * len(value)
