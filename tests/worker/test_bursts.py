"""A worker that has a model learns a burst of examples in one go."""

import time

import numpy as np
import pytest

from askwise.models import Features
from askwise.models.kernel.fit import Fit
from askwise.service.core.state.entries import Configured, Erased, encode_entry
from askwise.service.core.state.taking_back import id_digests
from askwise.service.transports.base import MAX_POLL_RECORDS
from askwise.service.worker import trainer
from support.stream import rows, truth

POLL = MAX_POLL_RECORDS
BEFORE, AFTER = 500, 500 + 4 * POLL
SMALL = {"model_params": {"landmarks": 16}}


def send(stream, start, stop):
    stream.answer(*({"instance": each, "labels": truth(each)} for each in rows(start, stop)))


@pytest.fixture
def worker(stream):
    worker = stream.worker(**SMALL)
    send(stream, 0, BEFORE)
    stream.drain(worker)
    return worker


@pytest.fixture
def refits(worker, monkeypatch):
    """The length of the log at each full refit."""
    lengths, refit = [], Fit.of
    monkeypatch.setattr(Fit, "of", lambda *args: lengths.append(len(args[1])) or refit(*args))
    return lengths


def test_a_burst_costs_one_refit_and_gives_the_model_of_a_cold_start(stream, worker, refits):
    send(stream, BEFORE, AFTER)
    stream.send(rows(AFTER, AFTER + 5))
    worker.step(0)
    assert len(stream.predictions()) == 5 and worker.trained.version == BEFORE
    stream.drain(worker)
    assert worker.trained.version == AFTER and len(refits) == 1
    unseen = Features.of(np.random.default_rng(0).normal(size=(50, 3)))
    live, cold = (each.trained.predict(unseen) for each in (worker, stream.worker(**SMALL)))
    np.testing.assert_allclose(live.probabilities, cold.probabilities, atol=1e-5)


@pytest.mark.slow
def test_a_worker_that_only_follows_the_journal_waits_too(stream, worker, refits):
    follower = stream.worker(**SMALL)
    stream.drain(worker, follower)
    refits.clear()
    send(stream, BEFORE, AFTER)
    stream.drain(worker, follower)
    assert worker.trained.version == follower.trained.version == AFTER
    assert len(refits) == 2


def test_a_window_that_the_burst_moves_does_not_start_a_refit(stream):
    worker = stream.worker(window=1000, **SMALL)
    send(stream, 0, BEFORE)
    stream.drain(worker)
    send(stream, BEFORE, AFTER)
    worker.step(0)
    assert worker.ledger.training_start() > 0 and worker.trained.version == BEFORE
    stream.drain(worker)
    assert worker.trained.version == AFTER


def test_a_worker_without_a_model_learns_the_start_of_a_burst_at_once(stream):
    worker = stream.worker(**SMALL)
    send(stream, 0, 2 * POLL)
    while not worker.ledger.examples.version:
        worker.step(0)
    assert worker.trained.version == worker.ledger.examples.version < 2 * POLL


def test_a_worker_that_stays_behind_still_learns(stream, worker, monkeypatch):
    monkeypatch.setattr(trainer, "BURST_WAIT_SECONDS", 0.2)
    send(stream, BEFORE, AFTER)
    worker.step(0)
    assert worker.trained.version == BEFORE
    time.sleep(0.2)
    worker.step(0)
    assert BEFORE < worker.trained.version < AFTER


@pytest.mark.slow
@pytest.mark.parametrize("entry", [Erased(id_digests(["r0"])), "configured"])
def test_an_erasure_or_new_settings_do_not_wait_for_a_burst(stream, worker, entry):
    send(stream, BEFORE, AFTER)
    worker.step(0)
    if entry == "configured":
        entry = Configured(2, worker.ledger.config.model_copy(update={"max_pending": 7}))
    stream.put(stream.topics.journal, encode_entry(entry))
    worker.step(0)
    assert BEFORE < worker.trained.version < AFTER - POLL
