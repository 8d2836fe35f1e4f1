"""Compacting leaves the same stream, and no byte of what was erased."""

import json
from itertools import count

import pytest

from askwise.service.core.state.entries import encode_entry
from askwise.service.errors import InputError
from askwise.service.operations.taking_back import compact_stream
from askwise.service.oracles.erasure_watch import ErasureWatch
from askwise.service.serialization.queries import Key
from askwise.service.storage.journal import JournalCompacted, read_ledger
from askwise.service.transports.base import BrokerRefusal
from askwise.service.worker import snapshots as snapshots_module
from askwise.service.worker.snapshots import Snapshots
from support.moving import (
    Dying,
    Killed,
    askwise,
    files_with,
    half_finished,
    held,
    open_queries,
    seen_by_user,
)
from support.stream import open_stream

WORD = "zygomorphic"
ID = f"{WORD}@example.com"


def plant(stream, **flags):
    """In the text, id and meta of one instance, which reaches every topic."""
    worker = stream.worker(budget="100%", word_vectors="off", **flags)
    texts = [{"id": f"t{n}", "text": f"ticket {n} is about a crash"} for n in range(8)]
    planted = {"id": ID, "text": f"my {WORD} bill " * 400, "meta": {"who": WORD}}
    stream.send({"instances": [*texts[:4], planted, *texts[4:]]}, planted | {"features": "bad"})
    stream.send(json.dumps(planted).encode()[:-1])
    while len(worker.ledger.queries.first) < 9:
        stream.drain(worker)
    stream.answer(*({"id": each["id"], "labels": ["bug"]} for each in texts[:6]))
    stream.answer({"id": ID, "labels": ["billing"]}, {"labels": ["nonsense"], "instance": planted})
    stream.drain(worker)
    return worker


def entries(stream):
    accepted = read_ledger(stream.transport, stream.topics).accepted
    return [(offset, time, encode_entry(entry)) for offset, time, entry in accepted]


def take_results(stream, folder):
    (folder / "export.jsonl").write_text(askwise(stream, "export"))
    askwise(stream, "export", "--model", folder / "model")
    askwise(stream, "backup", folder / "backup")


def test_a_planted_word_is_in_no_byte_that_is_left(each_stream, tmp_path, monkeypatch):
    stream, is_embedded = each_stream, each_stream.transport.can_rewrite
    monkeypatch.setenv("ASKWISE_SNAPSHOT_DIR", str(tmp_path / "snapshots"))
    monkeypatch.setattr(snapshots_module, "FEWEST_NEW_ENTRIES", 1)
    snapshots, worker = Snapshots(stream.settings()), plant(stream)

    def save_all():
        snapshots.save(worker._journal, worker._trainer)
        snapshots.wait()
        take_results(stream, tmp_path)

    save_all()
    assert files_with(WORD, tmp_path) >= {"export.jsonl", "model", "backup", snapshots.path.name}
    askwise(stream, "erase", ID, "--yes")
    stream.drain(worker)
    status = stream.status()
    with pytest.raises(InputError, match="--yes"):
        askwise(stream, "compact")
    assert any(WORD.encode() in value for value in held(stream, stream.topics.journal))

    said = askwise(stream, "compact", "--yes")
    assert not any(WORD.encode() in value for value in held(stream, stream.topics.journal))
    assert stream.status() == status and not files_with(WORD, tmp_path) - {
        "export.jsonl",
        "model",
        "backup",
    }
    stream.answer({"id": "t6", "labels": []})
    stream.drain(worker)  # the same one, which ran all the while
    assert worker.trained.version == stream.status()["answered"] == 7
    save_all()
    assert snapshots.path.exists() and files_with(WORD, tmp_path) == set()
    others = [spec.name for spec in stream.topics.specs() if not spec.journal]
    assert all(topic in said for topic in others)
    if is_embedded:
        assert len(json.loads(held(stream, stream.topics.instances)[0])["instances"]) == 8
        assert len(open_queries(stream)) == 8
    else:
        assert "still hold copies" in said and "(retention.ms)" in said and "segment.ms" in said


@pytest.mark.slow
def test_a_compaction_can_be_killed_anywhere_and_run_again(tmp_path):
    for nth in count():
        (folder := tmp_path / str(nth)).mkdir()
        with open_stream(folder / "askwise.db", "test") as stream:
            plant(stream).close()
            askwise(stream, "erase", ID, "--yes")
            before = entries(stream)
            try:
                compact_stream(Dying(stream.transport, nth), stream.settings())
                break
            except Killed:
                assert entries(stream) == before
            compact_stream(stream.transport, stream.settings())
            assert entries(stream) == before
            assert files_with(WORD, folder) == set()
    assert nth > 8


def test_one_killed_compaction_can_follow_another(each_stream):
    stream = each_stream
    plant(stream).close()
    askwise(stream, "erase", ID, "--yes")
    before = entries(stream)
    for nth in count():
        try:
            compact_stream(Dying(stream.transport, nth), stream.settings())
            break
        except Killed:
            assert entries(stream) == before
    assert nth > 2 and entries(stream) == before
    assert not any(WORD.encode() in value for value in held(stream, stream.topics.journal))


def test_snapshots_beside_the_log_go_too(stream, tmp_path):
    """That is where `askwise label` keeps them, and where a killed sitting leaves a draft."""
    stream.worker().close()
    name = "test-0123abcd.snapshot"
    (drafts := tmp_path / f".{name}.x").mkdir()
    for folder in tmp_path, drafts:
        (folder / name).write_text(WORD)
    askwise(stream, "compact", "--yes")
    assert files_with(WORD, tmp_path) == set()


def test_without_the_workers_id_field_both_commands_warn(stream, tmp_path):
    worker = stream.worker(budget="100%", word_vectors="off", id_field="ticket")
    stream.send({"ticket": "a", "text": WORD}, {"ticket": "b", "text": "a crash"})
    stream.drain(worker)
    askwise(stream, "erase", "a", "--yes")
    (config := tmp_path / "askwise.toml").write_text('id_field = "ticket"')
    for command in ["backup", tmp_path / "backup"], ["compact", "--yes"]:
        assert "with their id_field" in askwise(stream, *command)
        assert "Warning" not in askwise(stream, *command, "--config", config)
    assert files_with(WORD, tmp_path) == set()


def test_a_compacted_stream_is_the_same_and_can_be_compacted_again(stream, tmp_path):
    half_finished(stream)
    before = seen_by_user(stream, tmp_path)
    for _ in range(2):
        askwise(stream, "compact", "--yes")
        assert seen_by_user(stream, tmp_path) == before
        assert len(held(stream, stream.topics.journal)) == 2


def test_a_worker_that_was_behind_stops_and_a_new_one_carries_on(stream):
    behind = stream.worker()
    askwise(stream, "configure", "--budget", "50%")
    askwise(stream, "compact", "--yes")
    with pytest.raises(JournalCompacted, match="Start again"):
        for _ in range(3):
            behind.step(0)
    assert stream.worker(budget=None).ledger.config.budget == ("50%",)


def test_a_journal_that_lost_its_beginning_is_not_taken_for_compacted(stream):
    half_finished(stream)
    stream.transport.delete_before(stream.topics.journal, {0: 3})
    with pytest.raises(BrokerRefusal, match="lost its first entries"):
        stream.status()


def test_the_new_instance_of_a_reused_id_stays(stream):
    worker = plant(stream)
    askwise(stream, "erase", ID, "--yes", "--allow-again")
    stream.send({"id": ID, "text": "an edited text"})
    stream.drain(worker)
    askwise(stream, "compact", "--yes")
    instances = b"".join(held(stream, stream.topics.instances))
    assert b"an edited text" in instances and b"bill" not in instances


def test_oracles_still_know_of_erasures(stream, tmp_path):
    plant(stream)
    askwise(stream, "erase", ID, "--yes")
    askwise(stream, "compact", "--yes")
    askwise(stream, "erase", "t7", "--yes")
    askwise(stream, "backup", tmp_path / "backup")
    with open_stream(tmp_path / "new.db", "new") as new:
        askwise(new, "restore", tmp_path / "backup")
        for each in stream, new:
            watch = ErasureWatch(each.transport, each.topics.journal)
            watch.follow()
            assert [watch.is_erased(Key(id_)) for id_ in (ID, "t7", "t6")] == [True, True, False]
