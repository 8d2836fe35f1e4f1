"""Everything else that reads, writes or rewrites the instances and predictions."""

import json
import sys
from pathlib import Path

import pytest

from askwise.service.errors import InputError
from askwise.service.operations.export import export_without_data
from askwise.service.oracles.web.search import Search, Words
from askwise.service.serialization.instances import InstanceReader
from askwise.service.serialization.rewrite import in_pieces
from askwise.service.serialization.write import Outbox
from askwise.service.storage.output import OWN_STATE, Output
from support.arrow import as_json_predictions, ipc, read
from support.moving import askwise, held
from support.stream import open_stream, rows, truth

TICKETS = [
    {"id": "kept", "text": "the app crashed", "meta": {"customer": "ann"}},
    {"id": "gone", "text": "zanzibarite refund", "meta": {"customer": "quentin"}},
]


def without_pyarrow(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)


def write(path, instances):
    path.write_text("".join(json.dumps(each) + "\n" for each in instances))
    return path


def sent(stream):
    return [each for value in held(stream, stream.topics.instances) for each in read(value)[0]]


def test_from_send_to_predictions_on_either_transport(each_stream, tmp_path):
    stream = each_stream
    worker = stream.worker(predictions_format="arrow")
    askwise(stream, "send", write(tmp_path / "rows.jsonl", rows(0, 60)), "--arrow")
    stream.drain(worker)
    assert sent(stream) == rows(0, 60)
    assert all(value.startswith(b"\xff") for value in held(stream, stream.topics.instances))
    values = held(stream, stream.topics.predictions)
    assert [row["id"] for value in values for row in as_json_predictions(value)] == [
        row["id"] for row in rows(0, 60)
    ]


@pytest.mark.parametrize(
    "instances",
    [
        TICKETS,
        [{"id": "a", "features": [1, None]}, {"id": "b", "features": [2**60 + 1, 0.1]}],
        [{"id": "a", "features": {"n": 1, "tags": ["x"]}}, {"id": "b", "features": {"n": "two"}}],
    ],
)
def test_send_writes_what_it_would_as_json(instances, stream, tmp_path):
    for flags in [], ["--arrow"]:
        askwise(stream, "send", write(tmp_path / "rows.jsonl", instances), *flags, "--limit", 2)
    plain, arrow = sorted(held(stream, stream.topics.instances))
    assert (
        read(arrow) == read(plain) == read(arrow, only_where={"kind": "new"}, decoder="json:loads")
    )
    assert len(read(arrow)[0]) == 2


def test_send_keeps_within_a_record_and_names_a_row_that_cannot(stream, tmp_path):
    long = [{"id": f"t{n}", "text": "word " * 60_000} for n in range(8)]
    askwise(stream, "send", write(tmp_path / "long.jsonl", long), "--arrow")
    assert sorted(each["id"] for each in sent(stream)) == [each["id"] for each in long]
    path = write(tmp_path / "huge.jsonl", [TICKETS[0], {"id": "x" * 900, "text": "a" * 498_000}])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(stream.transport), "max_record_bytes", lambda *_: 20_000)
        with pytest.raises(InputError, match=r"line 2.*takes 20,000 a record \(1 row sent"):
            askwise(stream, "send", path, "--arrow")
    with pytest.raises(InputError, match="--arrow is for instances"):
        askwise(stream, "send", path, "--arrow", "--labelled")


def test_predictions_are_split_to_fit(stream):
    worker = stream.worker(predictions_format="arrow")
    many = [{"id": str(n), "text": "a", "meta": {"note": "x" * 300_000}} for n in range(9)]
    stream.send(ipc(many, compression="zstd"))
    stream.drain(worker)
    values = held(stream, stream.topics.predictions)
    found = [(row["id"], row["meta"]) for value in values for row in as_json_predictions(value)]
    assert len(values) > 2 and found == [(each["id"], each["meta"]) for each in many]


def test_a_failed_model_gives_blank_predictions(stream, monkeypatch):
    worker = stream.worker(predictions_format="arrow", unsure="on")
    monkeypatch.setattr(Outbox, "predictions", None)
    stream.send(ipc(TICKETS[:1]))
    stream.drain(worker)
    (row,) = as_json_predictions(*held(stream, stream.topics.predictions))
    assert (row["labels"], row["probabilities"], row["unsure"]) == ([], {}, ["bug", "billing"])


def test_a_successor_reads_the_backlog_again(stream):
    job = {"budget": "20", "max_pending": 10, "strategy": "random"}
    first = stream.worker(**job)
    stream.send(ipc(rows(0, 30)))
    stream.drain(first)
    first.close()
    stream.answer_all()
    second = stream.worker(**job)
    for _ in range(1000):
        if len(second.ledger.queries.first) < 20:
            second.step(0.01)
    asked = [query["instance"] for query in stream.queries()]
    assert len(asked) == 20 and all(each in rows(0, 30) for each in asked)


def test_erase_and_compact_leave_no_byte(stream):
    worker = stream.worker(predictions_format="arrow", budget="100%")
    stream.send(ipc(TICKETS), ipc(TICKETS)[:-9])
    stream.drain(worker)
    assert "Erased 1 id" in askwise(stream, "erase", "--meta", "customer=quentin", "--yes")
    stream.send(ipc(TICKETS, file=True))
    stream.drain(worker)
    assert [letter["reason"] for letter in stream.dead_letters()] == ["undecodable", "erased"]
    worker.close()
    askwise(stream, "compact", "--yes")
    files = Path(stream.settings().broker).parent.iterdir()
    content = b"".join(file.read_bytes() for file in files)
    assert b"crashed" in content and b"zanzibarite" not in content and b"quentin" not in content
    assert sent(stream) == TICKETS[:1] * 2
    for value in held(stream, stream.topics.predictions):
        assert [row["id"] for row in as_json_predictions(value)] == ["kept"]


def test_a_backup_keeps_arrow_records_and_the_ids_that_their_place_gave(stream, tmp_path):
    stream.worker()
    stream.send(whole := ipc(TICKETS[:1]), ipc([{"text": "no id"}]), ipc(TICKETS[1:]))
    askwise(stream, "erase", "--meta", "customer=quentin", "--yes")
    askwise(stream, "backup", tmp_path / "backup")
    with open_stream(tmp_path / "new.db", "new") as new:
        askwise(new, "restore", tmp_path / "backup")
        assert held(new, new.topics.instances)[0] == whole
        new.drain(new.worker(labels=None, budget=None))
        assert [row["id"] for row in new.predictions()] == ["kept", "test.instances-0-1-0"]


def test_a_record_is_cut_up_for_a_smaller_topic():
    pieces = list(in_pieces(ipc(rows(0, 100)), 1000))
    assert [each for piece in pieces for each in read(piece)[0]] == rows(0, 100)


@pytest.mark.parametrize("filtered", [False, True])
def test_a_refused_row_is_sent_again(filtered, stream, monkeypatch):
    if filtered:
        monkeypatch.setenv("ASKWISE_SKIP_WHERE", '{"kind": "deleted"}')
    worker = stream.worker()
    stream.send(ipc([*rows(0, 2), {"id": "wide", "features": [1, 2, 3, 4]}]))
    stream.drain(worker)
    askwise(stream, "configure", "--width", 4)
    assert "Sent 1 of 1" in askwise(stream, "dead-letters", "--reason", "wrong_width", "--resend")
    stream.drain(worker)
    assert [row["id"] for row in stream.predictions()] == ["r0", "r1", "wide"]


def test_without_pyarrow_a_record_waits_to_be_sent_again(stream, monkeypatch):
    worker = stream.worker()
    stream.send(ipc(rows(0, 2)), rows(2, 3))
    with monkeypatch.context() as patch:
        without_pyarrow(patch)
        stream.drain(worker)
    (letter,) = stream.dead_letters()
    assert "install askwise with its `arrow` extra" in letter["error"]
    assert "Sent 1 of 1" in askwise(stream, "dead-letters", "--reason", "undecodable", "--resend")
    stream.drain(worker)
    assert [row["id"] for row in stream.predictions()] == ["r2", "r0", "r1"]


def test_without_pyarrow_the_commands_say_what_to_install(stream, tmp_path, monkeypatch):
    worker = stream.worker(budget="100%")
    stream.send(ipc(TICKETS))
    stream.drain(worker)
    askwise(stream, "erase", "gone", "--yes")
    without_pyarrow(monkeypatch)
    for command in [
        ("send", write(tmp_path / "rows.jsonl", TICKETS), "--arrow"),
        ("erase", "--meta", "customer=ann", "--yes"),
        ("compact", "--yes"),
        ("backup", tmp_path / "backup"),
    ]:
        with pytest.raises(InputError, match="`arrow` extra"):
            askwise(stream, *command)
    with pytest.raises(InputError, match=r"predictions_format.*`arrow` extra"):
        stream.worker(predictions_format="arrow")


def test_an_answer_in_arrow_is_told_so(stream):
    worker = stream.worker()
    stream.answer(ipc([{"id": "a", "labels": ["bug"]}]))
    stream.drain(worker)
    assert "only instances can be sent" in stream.dead_letters()[0]["error"]


def test_the_pages_search_finds_a_row(stream):
    stream.worker()
    stream.send(ipc(TICKETS))
    search = Search(InstanceReader.of(stream.settings()), Words.read("refund"), lambda *_: True)
    search.run(stream.transport, stream.topics.instances)
    assert [json.loads(each.sent) for each in search.found] == TICKETS[1:]


def test_an_export_without_data_is_measured_on_arrow_rows(stream, tmp_path):
    worker = stream.worker()
    stream.answer(*({"instance": row, "labels": truth(row)} for row in rows(0, 30)))
    stream.send(ipc(rows(30, 100)))
    stream.drain(worker)
    path = tmp_path / "model.askwise"
    likeness = export_without_data(
        worker.ledger, worker.trained, Output(path, OWN_STATE), stream.transport, stream.settings()
    )
    assert not likeness["answered"]


def test_a_poll_that_expands_too_far_is_served_and_read_again_in_parts(each_stream, monkeypatch):
    stream, job = each_stream, {"budget": "100", "max_pending": 1, "strategy": "random"}
    monkeypatch.setattr(
        "askwise.service.serialization.formats.arrow_reading.MAX_INSTANCES_A_RECORD", 15
    )
    first = stream.worker(**job)
    stream.send(*(ipc(rows(start, start + 10)) for start in range(0, 70, 10)))
    stream.drain(first)
    first.close()
    assert [len(each["predictions"]) for each in stream.messages(stream.topics.predictions)] == [
        *[20] * 3,
        10,
    ]
    second = stream.worker(**job)
    while len(held := second.proposer.candidates.waiting.ids) < 69:
        second.step(0.01)
    assert {*held, *second.ledger.queries.first} == {row["id"] for row in rows(0, 70)}
    assert stream.status()["seen"] == len(stream.predictions()) == 70
