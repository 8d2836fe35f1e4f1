import logging
from dataclasses import replace

import numpy as np
import pytest

from askwise.models import Features
from askwise.service.core.state.drift import DriftWatch
from askwise.service.operations.configure import reconfigure
from askwise.service.storage.archive import read_archive, write_archive
from askwise.service.storage.output import OWN_STATE, Output
from askwise.service.worker import snapshots as module
from askwise.service.worker.snapshots import Snapshots
from support.stream import open_stream, rows, truth

PROBE = Features.of(np.random.default_rng(0).normal(size=(20, 3)))


@pytest.fixture(autouse=True)
def small_journals_count(monkeypatch):
    monkeypatch.setattr(module, "FEWEST_NEW_ENTRIES", 1)


def snapshots_of(stream, folder):
    return Snapshots(stream.settings(snapshot_dir=str(folder)))


def work_and_save(stream, folder):
    worker = stream.worker()
    for start in (0, 200):
        stream.answer_all()
        stream.send(rows(start, start + 200))
        stream.drain(worker)
    snapshots = snapshots_of(stream, folder)
    snapshots.save(worker._journal, worker._trainer)
    snapshots.wait()
    return worker, snapshots.path


def assert_same(restored, replayed):
    assert restored.ledger.offset == replayed.ledger.offset
    assert list(restored.ledger.pending) == list(replayed.ledger.pending)
    assert restored.ledger.progress == replayed.ledger.progress
    assert restored.trained.version == replayed.trained.version
    np.testing.assert_allclose(
        *(each.trained.predict(PROBE).probabilities for each in (restored, replayed)), atol=1e-4
    )


@pytest.mark.parametrize("change", [{}, {"model": "svm", "strategy": "random"}, {"labels": "bug"}])
def test_a_snapshot_and_the_rest_of_the_journal_equal_a_replay(stream, tmp_path, caplog, change):
    worker, _ = work_and_save(stream, tmp_path)
    stream.answer(*({"instance": row, "labels": truth(row)} for row in rows(900, 910)))
    stream.drain(worker)
    reconfigure(worker._journal, stream.settings(**change))
    with caplog.at_level(logging.INFO):
        restored = stream.worker(snapshots=snapshots_of(stream, tmp_path))
    assert "starting from" in caplog.text
    assert_same(restored, stream.worker())


def test_a_restart_watches_only_newer_answers_for_drift(stream, tmp_path, monkeypatch):
    worker, _ = work_and_save(stream, tmp_path)
    saved = worker.ledger.examples.version
    stream.answer_all()
    stream.drain(worker)
    watched = []
    monkeypatch.setattr(DriftWatch, "take", lambda _, miss: watched.append(miss.row))
    stream.worker(snapshots=snapshots_of(stream, tmp_path))
    assert 0 < saved < worker.ledger.examples.version
    assert watched == list(range(saved, worker.ledger.examples.version))


def test_a_snapshot_is_recognised_on_either_transport(each_stream, tmp_path):
    worker, _ = work_and_save(each_stream, tmp_path)
    loaded = snapshots_of(each_stream, tmp_path).load(each_stream.transport)
    assert loaded.ledger.offset == worker.ledger.offset and loaded.model_state


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("truncated", "is damaged"),
        ("stale", "ahead of this journal"),
        ("foreign", "another journal"),
    ],
)
def test_a_snapshot_that_does_not_fit_is_ignored_with_a_warning(
    stream, tmp_path, caplog, fault, words
):
    with open_stream(tmp_path / "other.db", "test") as other:
        saved = work_and_save(other, tmp_path / "other")[1].read_bytes()
    if fault != "stale":
        work_and_save(stream, tmp_path)
    snapshots = snapshots_of(stream, tmp_path)
    snapshots.path.write_bytes(saved[:-50] if fault == "truncated" else saved)
    restored = stream.worker(snapshots=snapshots)
    assert "ignoring the snapshot" in caplog.text and words in caplog.text
    assert_same(restored, stream.worker())


def test_a_folder_that_cannot_be_written_costs_only_a_warning(stream, tmp_path, caplog):
    (tmp_path / "file").touch()
    work_and_save(stream, tmp_path / "file")
    assert "no snapshot was made" in caplog.text


def test_the_model_in_a_snapshot_of_another_release_is_not_used(stream, tmp_path):
    worker, path = work_and_save(stream, tmp_path)
    assert snapshots_of(stream, tmp_path).load(stream.transport).model_state is not None
    archive = read_archive(path)
    older = replace(archive, notes={**archive.notes, "release": "0.1.0"})
    write_archive(Output(path, OWN_STATE), older)
    loaded = snapshots_of(stream, tmp_path).load(stream.transport)
    assert loaded.model_state is None and loaded.ledger.offset == worker.ledger.offset
