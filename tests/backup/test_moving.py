"""A backup restores to the same stream on any broker, and the stream carries on there."""

import json
import time
import zipfile
from contextlib import closing
from itertools import count

import pytest

from askwise.service.core.state.entries import FutureFormat
from askwise.service.errors import InputError
from askwise.service.operations.backup import restore_stream
from askwise.service.storage.backup_file import Backup
from askwise.service.storage.journal import UnfinishedRestore, read_ledger
from support.moving import (
    Dying,
    Killed,
    answer,
    askwise,
    half_finished,
    held,
    open_queries,
    seen_by_user,
)
from support.stream import open_stream, rows


@pytest.fixture
def old(tmp_path):
    with open_stream(tmp_path / "old.db", "old") as stream:
        half_finished(stream)
        yield stream


@pytest.fixture
def file(old, tmp_path):
    assert "3 answers that no worker has read" in askwise(old, "backup", tmp_path / "backup")
    return tmp_path / "backup"


def recorded_worker(stream):
    return stream.worker(labels=None, budget=None)


def test_a_half_finished_stream_moves_and_finishes(old, file, each_stream, tmp_path):
    new = each_stream
    assert "13 labelled instances, 20 asked, 7 pending" in askwise(new, "restore", file)
    with closing(recorded_worker(old)) as worker:  # so that its status has them too
        while old.status()["answered"] < 13:
            worker.answers.step()
    for now, then in zip(seen_by_user(new, tmp_path), seen_by_user(old, tmp_path), strict=True):
        assert now == then
    assert open_queries(new) == open_queries(old)[13:]
    assert held(new, new.topics.dead_letters) == held(old, old.topics.dead_letters) != []

    worker, done, deadline = recorded_worker(new), 0, time.monotonic() + 60
    while len(worker.ledger.examples.by_id) < 30:  # the last ten come from the backlog
        assert time.monotonic() < deadline
        queries = open_queries(new)
        answer(new, queries[done:])
        done = len(queries)
        new.drain(worker)
    expected = {"seen": 80, "asked": 30, "answered": 30, "pending": 0, "budget_left": 0}
    assert expected.items() <= new.status().items()
    assert (len(open_queries(new)), new.predictions()) == (17, [])

    askwise(new, "backup", file)
    with open_stream(tmp_path / "back.db", "back") as back:
        askwise(back, "restore", file)
        assert seen_by_user(back, tmp_path) == seen_by_user(new, tmp_path)


def test_unread_instances_and_unusable_answers_come_along(old, stream, tmp_path):
    old.send(*rows(80, 85))
    old.answer({"id": "nobody", "labels": []})
    askwise(old, "backup", tmp_path / "backup", "--no-backlog")
    askwise(stream, "restore", tmp_path / "backup")
    assert len(held(stream, stream.topics.instances)) == 5
    stream.drain(recorded_worker(stream))
    assert sorted(row["id"] for row in stream.predictions()) == [f"r{n}" for n in range(80, 85)]
    assert stream.status()["seen"] == 85
    assert [each["reason"] for each in stream.dead_letters()] == ["invalid_json", "unknown_id"]


def test_a_correction_wins_though_the_new_brokers_clock_is_behind(old, file, stream, monkeypatch):
    earlier = time.time_ns() - 3600 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: earlier)
    askwise(stream, "restore", file)
    id_ = open_queries(old)[0]["id"]
    stream.answer({"id": id_, "skip": True, "annotator": "ann"})
    stream.drain(recorded_worker(stream))
    assert (stream.status()["answered"], stream.status()["skipped"]) == (12, 1)


def test_no_instance_counts_twice_when_the_new_groups_offsets_expire(old, stream, tmp_path):
    old.transport.delete_before(old.topics.instances, {0: 1})
    askwise(old, "backup", tmp_path / "backup")
    askwise(stream, "restore", tmp_path / "backup")
    with stream.transport._file.transaction(write=True) as db:
        db.execute("DELETE FROM cursors")
    stream.send(*rows(80, 82), partition=0)
    stream.drain(recorded_worker(stream))
    assert (stream.status()["seen"], len(stream.predictions())) == (82, 2)


def test_instances_without_ids_keep_theirs_and_new_ones_get_others(each_stream, tmp_path):
    new, bare = each_stream, [{"features": row["features"]} for row in rows(0, 9)]
    with open_stream(tmp_path / "old.db", new.topics.stream) as old:
        worker = old.worker(budget="100", max_pending=2)
        old.send(*bare[:6])
        old.drain(worker)
        old.transport.delete_before(old.topics.instances, {0: 3})
        old.send(bare[6])
        askwise(old, "backup", tmp_path / "backup")
    askwise(new, "restore", tmp_path / "backup")
    new.send(*bare[7:])
    new.drain(recorded_worker(new))
    assert [int(row["id"].split("-")[-2]) for row in new.predictions()] == [6, 11, 12]


@pytest.mark.slow
def test_a_restore_that_is_killed_anywhere_is_refused_and_can_be_run_again(old, file, tmp_path):
    expected = None
    for nth in count():
        with open_stream(tmp_path / f"{nth}.db", "new") as new:
            try:
                restore_stream(Dying(new.transport, nth), new.settings(), Backup(file))
                break
            except Killed:
                if held(new, new.topics.journal):
                    with pytest.raises(UnfinishedRestore, match="askwise restore"):
                        recorded_worker(new)
            askwise(new, "restore", file)
            topics = new.topics.instances, new.topics.queries, new.topics.dead_letters
            found = [new.status(), *(sorted(held(new, topic)) for topic in topics)]
            assert found == (expected := expected or found)
    assert nth > 10 and expected[0]["answered"] == 13


def test_only_an_empty_stream_takes_a_backup(old, file, stream):
    before = held(old, old.topics.journal)
    with pytest.raises(InputError, match="stream 'old' exists"):
        askwise(old, "restore", file)
    assert held(old, old.topics.journal) == before
    stream.transport.ensure_topics(stream.topics.specs())
    stream.send(*rows(0, 1))
    with pytest.raises(InputError, match=r"test\.instances holds records"):
        askwise(stream, "restore", file)


def test_a_restore_says_what_to_do_next(file, tmp_path):
    (config := tmp_path / "askwise.toml").touch()
    with open_stream(tmp_path / "my log.db", "new") as new:
        said = askwise(new, "restore", file, "--config", config)
    assert "erase them again" in said
    assert f"serve --config {config} --name new --broker '{tmp_path}/my log.db'`" in said


def test_a_backup_is_restored_only_once(file, stream):
    askwise(stream, "restore", file)
    with pytest.raises(InputError, match="restored already"):
        askwise(stream, "restore", file)
    assert len(read_ledger(stream.transport, stream.topics).pending) == 7


def test_a_damaged_or_later_file_changes_nothing(file, stream):
    whole = file.read_bytes()
    for damaged in whole[:-30], whole[:200] + bytes(8) + whole[208:], b"":
        file.write_bytes(damaged)
        with pytest.raises(InputError, match="is damaged"):
            askwise(stream, "restore", file)
    with zipfile.ZipFile(file, "w") as later:
        later.writestr("backup.json", json.dumps({"format": 3}))
    with pytest.raises(FutureFormat, match="upgrade askwise"):
        askwise(stream, "restore", file)
    assert stream.transport.partitions(stream.topics.journal) == []


def test_a_backup_overwrites_only_a_backup(old):
    with pytest.raises(InputError, match="holds a stream"):
        askwise(old, "backup", old.settings().broker)
