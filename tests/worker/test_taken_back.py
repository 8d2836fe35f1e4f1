"""A worker and the commands, when something is taken back at an awkward moment."""

import time
from contextlib import closing

import pytest

from askwise.service.core.state.entries import Retracted
from askwise.service.operations.taking_back import (
    Retraction,
    compact_journal,
    erase_ids,
    readmit_ids,
)
from askwise.service.storage.journal import Journal
from askwise.service.transports import embedded
from askwise.service.worker import snapshots
from askwise.service.worker.partitions import journalled_offset
from support.stream import rows


@pytest.fixture
def journal(stream):
    with closing(Journal(stream.transport, stream.topics.journal)) as opened:
        yield opened


def test_a_worker_that_lags_behind_a_readmission_takes_the_new_instance(
    stream, journal, monkeypatch
):
    worker = stream.worker()
    stream.answer({"instance": rows(1, 2)[0], "labels": []})  # with no width, it would catch up
    stream.drain(worker)
    erase_ids(journal, ["r0"])
    worker._journal.catch_up()
    monkeypatch.setattr(worker._journal, "follow", lambda: None)  # its polls come back empty
    readmit_ids(journal, ["r0"])
    stream.send(*rows(0, 1))
    stream.drain(worker)
    assert ([row["id"] for row in stream.predictions()], stream.dead_letters()) == (["r0"], [])


def test_a_waiting_example_too_large_for_the_journal_stops_no_retraction(
    stream, journal, monkeypatch
):
    stream.drain(stream.worker())
    large = {"id": "large", "text": "x" * 60_000}
    stream.answer(*({"instance": each, "labels": ["bug"]} for each in [large, *rows(0, 1)]))
    monkeypatch.setattr(embedded, "MAX_RECORD_BYTES", 50_000)
    retraction = Retraction(stream.transport, stream.settings(), Retracted((None,)), None)
    assert retraction.carry_out(journal) == 1
    assert list(journal.ledger.examples.by_id) == ["r0"]


def test_a_snapshot_waits_while_a_compaction_has_removed_all_that_was_read(
    stream, tmp_path, monkeypatch
):
    monkeypatch.setattr(snapshots, "FEWEST_NEW_ENTRIES", 1)
    stream.drain(worker := stream.worker())
    compact_journal(stream.transport, stream.topics.journal)
    worker._journal._open()
    saver = snapshots.Snapshots(stream.settings(snapshot_dir=str(tmp_path / "snapshots")))
    for is_saved in (False, True):
        saver.save(worker._journal, worker._trainer)
        saver.wait()
        assert saver.path.exists() is is_saved
        worker._journal.catch_up()


def test_the_offset_of_an_erased_query_is_resumed_without_topic_ids(stream, journal):
    worker = stream.worker()
    stream.send(rows(0, 10))
    time.sleep(0.002)  # timestamps are in milliseconds
    stream.drain(worker)
    erase_ids(journal, [query["id"] for query in stream.queries()])
    assert journal.ledger.erased_queries == 1
    assert journalled_offset(stream.transport, stream.topics.instances, "", 0, journal.ledger) == 1
