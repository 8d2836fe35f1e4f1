import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from askwise.service import ActiveLearner, InputError
from askwise.service.storage import archive
from support.journal import Folding, answered, asked, configured, vector
from support.tasks import micro_f1, numbers_task

LABELS = ["a", "b", "c"]
X, Y = numbers_task(2000)
HELD, OPPOSITE = slice(1600, None), 1 - Y


class Answering(Folding):
    """Every prediction is the label a, and an answer proves it right or wrong."""

    def __init__(self, seed=0, **config):
        super().__init__(**config)
        self.rng = np.random.default_rng(seed)

    def answer(self, count, wrong, **query):
        ledger = self.ledger
        for missed in self.rng.random(count) < wrong:
            id_, version, revision = f"q{ledger.offset}", ledger.examples.version, ledger.revision
            usual = {"predicted": ("a",), "model_version": version, "revision": revision}
            self.fold(replace(asked(id_, seen=10**6), **usual | query))
            self.fold(answered(id_, "b" if missed else "a", revision=revision))
        return self


def changes(ledger):
    return [change.row for change in ledger.drifts]


@pytest.mark.parametrize("seed", range(5))
def test_a_lasting_rise_is_found_soon_and_placed_well(seed):
    ledger = Answering(seed).answer(400, 0.3).answer(300, 0.9).ledger
    [change] = ledger.drifts
    assert abs(change.row - 400) <= 15 and change.found_at <= 500
    assert (change.error_before, change.error_after) == pytest.approx((0.3, 0.9), abs=0.11)
    assert ledger.training_start() == change.row


@pytest.mark.parametrize(
    "stretches",
    [
        [(5000, 0.5)],
        [(100, 0.9), (200, 0.6), (500, 0.2)],
        [(400, 0.2), (25, 1), (400, 0.2)],
        [(1000, 0.05), (1000, 0.12)],
    ],
    ids=["steady", "learning", "a few bad answers", "slightly harder picks"],
)
def test_what_is_no_change(stretches):
    stream = Answering()
    for stretch in stretches:
        stream.answer(*stretch)
    assert changes(stream.ledger) == []


@pytest.mark.parametrize(("sure", "found"), [(0.95, 1), (0.8, 1), (0.55, 0)])
def test_a_rise_that_the_model_foresaw_is_no_change(sure, found):
    stream = Answering().answer(300, 0.05, probabilities={"a": 0.95, "b": 0.05})
    stream.answer(300, 0.55, probabilities={"a": sure, "b": 1 - sure})
    assert len(stream.ledger.drifts) == found


@pytest.mark.parametrize("label_drift", [True, False])
def test_pools_that_are_asked_from_hard_to_easy_are_no_change(label_drift, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "WATCHED_QUERIES", 1)
    learner = ActiveLearner(LABELS, "100%", label_drift=label_drift)
    learner.teach(range(1900, 2000), Y[1900:], X=X[1900:])
    for pool in np.split(np.arange(1800), 2):
        ids = learner.query(X[pool], pool.tolist())
        learner.teach(ids, Y[ids])
    learner.save(tmp_path / "saved")
    loaded = ActiveLearner.load(tmp_path / "saved")
    loaded.erase([0])  # which looks through all answers again
    assert learner._ledger.drifts == loaded._ledger.drifts == []


def test_a_poor_first_model_is_no_second_change_but_a_second_rise_is():
    stream = Answering().answer(300, 0.1).answer(150, 0.9).answer(100, 0.6).answer(200, 0.1)
    assert len(changes(stream.ledger)) == 1
    assert changes(stream.answer(100, 0.9).ledger) == pytest.approx([300, 750], abs=10)


def test_late_answers_about_the_forgotten_model_are_no_second_change():
    stream = Answering().answer(300, 0.1).answer(80, 0.9).answer(200, 0.1)
    assert len(changes(stream.answer(200, 1, model_version=290).ledger)) == 1


def test_a_change_is_found_under_each_setup():
    stream = Answering().answer(200, 0.1).answer(200, 0.9).answer(50, 0.1)
    stream.fold(configured(2, strategy="random"))
    assert len(stream.answer(200, 0.1).answer(100, 0.9).ledger.drifts) == 2


@pytest.mark.parametrize(
    ("setting", "found"),
    [({"strategy": "lc"}, 0), ({"labels": "a,b,c,d"}, 0), ({"budget": "90%"}, 1)],
)
def test_errors_are_compared_only_under_one_model_strategy_and_label_set(setting, found):
    stream = Answering().answer(200, 0.1)
    stream.fold(configured(2, **setting))
    assert len(changes(stream.answer(200, 0.9).ledger)) == found


def test_corrections_and_unasked_examples_are_not_watched():
    stream = Answering().answer(200, 0)
    for id_ in list(stream.ledger.queries.first):
        stream.fold(answered(id_, "b", at=2))
        stream.fold(answered(f"seed {id_}", "c", instance=vector(f"seed {id_}")))
    assert stream.ledger.examples.version == 600 and changes(stream.ledger) == []


def test_turning_drift_off_takes_the_old_answers_back_for_good():
    stream = Answering().answer(200, 0).answer(100, 1)
    assert stream.ledger.training_start() == 200
    stream.fold(configured(2, drift=False))
    assert (changes(stream.ledger), stream.ledger.training_start()) == ([200], 0)
    stream.fold(configured(3))
    assert stream.ledger.training_start() == 0
    assert stream.answer(200, 0).answer(100, 1).ledger.training_start() == 500


def test_turning_drift_on_acts_on_a_change_that_was_found_meanwhile():
    stream = Answering(drift=False).answer(200, 0).answer(100, 1)
    assert stream.ledger.training_start() == 0
    stream.fold(configured(2))
    assert stream.ledger.training_start() == 200


def test_a_steady_stream_does_not_wait_for_river_to_load():
    code = """
import sys
from askwise.service.core.state.drift import DriftWatch, Miss
from askwise.service.core.state.config import StreamConfig
watch = DriftWatch()
watch.configure(1, StreamConfig(), frozenset())
for row in range(2000):
    if watch.take(miss := Miss(row, 0, 1, 1, row % 2)):
        assert not watch.rise(miss, lambda: [0.0] * len(watch.rows))
assert "river" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_window_holds_up_to_a_quarter_more_and_yields_to_a_later_change():
    stream = Answering(window=200)
    held = [count - stream.answer(1, 0).ledger.training_start() for count in range(1, 401)]
    assert held[:249] == list(range(1, 250)) and set(held[249:]) == set(range(200, 250))
    assert stream.answer(100, 1).ledger.training_start() == 400
    assert stream.answer(200, 1).ledger.training_start() == 500


def test_a_tiny_window_is_refused():
    with pytest.raises(InputError, match="window"):
        ActiveLearner(LABELS, window=3)


def run(learner, start=0, stop=1600):
    for first in range(start, stop, 100):
        ids = learner.query(X[first : first + 100], ids=range(first, first + 100))
        learner.teach(ids, (Y if first < 800 else OPPOSITE)[ids])
    return learner


@pytest.mark.parametrize("settings", [{}, {"drift": False, "window": 120}], ids=["drift", "window"])
def test_the_model_recovers_and_equals_one_that_never_had_the_old_answers(settings):
    learner = run(ActiveLearner(LABELS, 0.25, **settings))
    stubborn = run(ActiveLearner(LABELS, 0.25, drift=False))
    ours, theirs = (micro_f1(each.predict(X[HELD]), OPPOSITE[HELD]) for each in (learner, stubborn))
    assert ours > max(0.9, theirs + 0.15)
    assert learner.model_version == 400

    ledger, fresh = learner._ledger, ActiveLearner(LABELS)
    kept = np.arange(ledger.training_start(), 400)
    ids = np.array(list(ledger.examples.by_id), dtype=int)[kept]
    fresh.teach(ids.tolist(), np.where(kept[:, None] < 200, Y[ids], OPPOSITE[ids]), X=X[ids])
    np.testing.assert_allclose(fresh.predict_proba(X), learner.predict_proba(X), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [900, 1300], ids=["before it is found", "after"])
@pytest.mark.parametrize("window", [None, 100])
def test_a_loaded_learner_goes_on_alike(stop, window, tmp_path):
    learner = run(ActiveLearner(LABELS, 0.25, window=window), stop=stop)
    learner.save(tmp_path / "saved")
    loaded = run(ActiveLearner.load(tmp_path / "saved"), stop)
    assert loaded._ledger.training_start() == run(learner, stop)._ledger.training_start() > 0
    np.testing.assert_allclose(loaded.predict_proba(X), learner.predict_proba(X), atol=1e-4)
