"""An erasure reaches every place in which a stream keeps text, and takes nothing else unsaid."""

import json
from typing import get_args

import pytest

from askwise.service.core.state.entries import Entry
from askwise.service.core.state.taking_back import ON_ERASING, without
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.runner import restore
from askwise.service.worker.snapshots import Snapshots
from support.arrow import ipc
from support.moving import askwise, files_with

WORD = "zygomorphic"


def faulty(word, customer):
    """Instances, and then answers, of which each becomes a dead letter."""
    good = {"text": f"{word} bill", "meta": {"customer": customer}}
    bad = good | {"features": "bad"}
    instances = [
        bad | {"id": f"{word}-1"},
        bad,
        bad | {"id": ["no id"]},
        {"instances": [{"text": "fine"}, bad]},
        json.dumps(good | {"id": customer}).encode()[:-1],
    ]
    return instances, [{"instance": good | {"id": f"{word}-2"}, "labels": ["nonsense"]}]


@pytest.mark.parametrize("only_letters_are_left", [False, True])
def test_meta_reaches_dead_letters(stream, tmp_path, only_letters_are_left):
    worker = stream.worker(word_vectors="off")
    for instances, answers in faulty(WORD, 8812), faulty("bystander", 88120):
        stream.send(*instances)
        stream.answer(*answers)
    stream.drain(worker)
    if only_letters_are_left:
        for topic in stream.topics.instances, stream.topics.labels:
            stream.transport.delete_before(topic, stream.transport.end_offsets(topic))
    askwise(stream, "erase", "--meta", "customer=8812", "--yes")
    listed = askwise(stream, "dead-letters", "--json")
    assert WORD not in listed and len(listed.splitlines()) == 6
    askwise(stream, "backup", tmp_path / "backup")
    askwise(stream, "compact", "--yes")
    assert askwise(stream, "dead-letters", "--json") == listed
    worker.close()
    assert files_with(WORD, tmp_path) == set()


def test_an_id_reaches_dead_letters_that_do_not_name_it(stream, tmp_path):
    worker = stream.worker(word_vectors="off")
    stream.send({"text": WORD, "features": "bad"}, b'{"id": 77, "text": "%b"' % WORD.encode())
    stream.drain(worker)
    askwise(stream, "erase", "77", "test.instances-0-0-0", "--allow-again", "--yes")
    assert "Sent 0 of 0" in askwise(stream, "dead-letters", "--all", "--resend")
    askwise(stream, "compact", "--yes")
    assert files_with(WORD, tmp_path) == set()


@pytest.mark.parametrize("command", [["erase", "a"], ["compact"]])
def test_snapshots_go_whichever_folder_the_command_runs_in(
    each_stream, tmp_path, monkeypatch, command
):
    stream = each_stream
    monkeypatch.chdir(tmp_path)
    worker = stream.worker(word_vectors="off")
    stream.answer(*({"id": "a", "instance": {"text": WORD}, "labels": []} for _ in range(1000)))
    stream.drain(worker)
    (home := tmp_path / "worker").mkdir()
    monkeypatch.chdir(home)
    snapshots = Snapshots(stream.settings())
    snapshots.save(*restore(stream.settings(), stream.transport, Metrics(), False))
    snapshots.wait()
    assert files_with(WORD, home)
    monkeypatch.chdir(tmp_path)
    askwise(stream, *command, "--yes")
    assert files_with(WORD, home) == set()


def test_records_that_cannot_be_read_do_not_go_in_silence(stream, tmp_path):
    stream.worker()
    stream.send(ipc([{"id": "b", "text": "unrelated"}])[:-9], b'[{"id": "a"}, {"id": "c"}', b"{")
    assert "Left out" not in askwise(stream, "backup", tmp_path / "backup")
    askwise(stream, "erase", "a", "--yes")
    said = "2 records of test.instances that cannot be read"
    assert f"Left out {said}" in askwise(stream, "backup", tmp_path / "backup")
    assert f"empty {said}" in askwise(stream, "compact", "--yes")
    assert "cannot be read" not in askwise(stream, "compact", "--yes")


def test_every_type_of_entry_says_what_erasing_does_to_it():
    assert set(ON_ERASING) == set(get_args(Entry))
    assert without(frozenset("a"))(object()) is None
