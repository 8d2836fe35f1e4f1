from dataclasses import replace

import numpy as np
import pytest

from askwise.models.features import Features
from askwise.models.kernel.milestones import last_retune, sample
from askwise.models.lessons import Lessons
from askwise.service import ActiveLearner
from askwise.service.core.reports.annotations import suspects
from askwise.service.core.reports.quality import window
from askwise.service.core.state.entries import Erased, Retracted
from askwise.service.core.state.taking_back import id_digest
from askwise.service.storage import archive
from askwise.service.storage.archive import Archive, read_archive, write_archive
from askwise.service.storage.output import OWN_STATE, Output
from support.journal import Folding, answered, asked, configured
from support.tasks import micro_f1, numbers_task

SIX = "a,b,c,d,e,f"
X, Y = numbers_task(2400)
CHANGED = np.where([False, True, False], 1 - Y, Y)
HELD = slice(2000, None)


class Answering(Folding):
    """Answers follow their queries' probabilities, except in the labels that are `opposed`."""

    def __init__(self, seed=0, labels=SIX, **config):
        super().__init__(labels=labels, **config)
        self.rng = np.random.default_rng(seed)

    def answer(self, count, opposed="", annotator=None, rates=(0.02, 0.15, 0.9), **query):
        ledger = self.ledger
        names = np.array(ledger.config.labels)
        for _ in range(count):
            p = self.rng.choice(rates, len(names))
            applies = (self.rng.random(len(names)) < p) ^ np.isin(names, list(opposed))
            id_, revision = f"q{ledger.offset}", ledger.revision
            usual = {
                "predicted": tuple(names[p > 0.5].tolist()),
                "probabilities": dict(zip(names.tolist(), p.tolist(), strict=True)),
                "model_version": ledger.examples.version,
                "revision": revision,
            }
            self.fold(replace(asked(id_, seen=10**6), **usual | query))
            present = names[applies].tolist()
            self.fold(answered(id_, present, at=ledger.offset, by=annotator, revision=revision))
        return self

    def changed(self):
        names = self.ledger.labels.latest_names
        return [names[change.label] for change in self.ledger.forgetting.label_changes]

    def unjudged(self):
        """For each label, how many lessons leave it open."""
        ledger, outdated = self.ledger, self.ledger.forgetting.outdated()
        numbers, start = ledger.labels.current.numbers, ledger.training_start()
        lessons = ledger.examples.lessons(numbers, 0, start, outdated)
        return np.isnan(lessons.targets(lessons.current())).sum(axis=0).tolist()


@pytest.mark.parametrize("labels", [SIX, "a,b"])
@pytest.mark.parametrize("seed", range(3))
def test_only_the_changed_label_loses_its_old_answers(seed, labels):
    stream = Answering(seed, labels).answer(300).answer(100, "b")
    [change] = stream.ledger.forgetting.label_changes
    assert stream.changed() == ["b"] and abs(change.row - 300) <= 16
    assert change.slope_before > 0.8 and change.slope_after < -0.5
    assert stream.unjudged() == [0, change.row, 0, 0, 0, 0][: len(labels.split(","))]
    assert stream.ledger.drifts == []


def test_a_commoner_label_and_a_few_wrong_answers_are_no_change():
    stream = Answering().answer(300).answer(300, rates=(0.4, 0.6, 0.95))
    assert stream.answer(25, "b").answer(150).changed() == []


def test_a_change_in_all_labels_is_one_of_the_stream():
    stream = Answering().answer(300).answer(100, "abcdef")
    assert len(stream.ledger.drifts) == 1 and stream.changed() == []


def test_half_of_the_labels_are_the_whole_stream_though_its_error_stays():
    stream = Answering().answer(300, predicted=()).answer(100, "abc", predicted=())
    assert len(stream.ledger.drifts) == 1 and stream.changed() == []


def test_late_answers_are_no_second_change_but_a_second_fall_is():
    stream = Answering().answer(300).answer(70, "b").answer(150)
    assert stream.answer(100, "b", model_version=290).changed() == ["b"]
    assert stream.answer(150).answer(100, "b").changed() == ["b", "b"]


@pytest.mark.parametrize("setting", ["drift", "label_drift"])
def test_either_setting_turns_it_off_and_takes_the_answers_back_for_good(setting):
    assert Answering(**{setting: False}).answer(200).answer(100, "b").changed() == []
    stream = Answering().answer(200).answer(100, "b")
    assert any(stream.unjudged())
    for revision, value in [(2, False), (3, True)]:
        stream.fold(configured(revision, labels=SIX, **{setting: value}))
        assert not any(stream.unjudged())


def test_the_change_follows_a_renamed_label_and_leaves_with_a_retired_one():
    stream = Answering().answer(200).answer(100, "b")
    count = stream.unjudged()[1]
    stream.fold(replace(configured(2, labels="z,a,c"), renames={"b": "z"}))
    assert (stream.changed(), stream.unjudged()) == (["z"], [count, 0, 0])
    stream.fold(configured(3, labels="a,c"))
    assert (stream.changed(), stream.unjudged()) == ([], [0, 0])


def test_an_answer_about_that_label_alone_is_no_lesson_any_more():
    stream = Answering().answer(200)
    stream.fold(asked("alone", seen=10**6))
    stream.fold(answered("alone", "b", absent=()))
    ledger = stream.answer(100).answer(100, "b").ledger
    lessons = ledger.examples.lessons(range(6), 0, 0, ledger.forgetting.outdated())
    assert np.flatnonzero(~lessons.informative).tolist() == [200]


def test_earlier_audits_no_longer_judge_that_label():
    stream = Answering().answer(200, reason="audit", stands_for=1.0).answer(100, "b")
    oldest = window(stream.ledger)[-1]
    assert oldest.judged == 5 and 1 not in oldest.predicted | oldest.present


def test_a_faulty_annotator_is_named_and_retracting_undoes_the_change():
    stream = Answering().answer(200, annotator="good").answer(100, "bc", annotator="faulty")
    assert stream.changed() == ["b", "c"]
    assert [each.annotator for each in suspects(stream.ledger)] == ["faulty"]
    stream.fold(Retracted(annotators=("faulty",)))
    assert stream.changed() == [] and not any(stream.unjudged())


def test_rule_14_erasing_finds_the_same_change_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "WATCHED_QUERIES", 10)
    ledger = Answering().answer(200).answer(100, "b").ledger
    write_archive(Output(tmp_path / "saved", OWN_STATE), Archive(ledger))
    loaded = read_archive(tmp_path / "saved").ledger
    erased = Erased(tuple(map(id_digest, list(ledger.queries.first)[20:52])))
    [before] = ledger.forgetting.label_changes
    for each in (ledger, loaded):
        each.fold(each.offset, each.time, erased)
    [after] = ledger.forgetting.label_changes
    assert loaded.forgetting.label_changes == [after] and after.row == before.row - 32


def run(learner, start=0, stop=2000):
    for first in range(start, stop, 100):
        ids = learner.query(X[first : first + 100], ids=range(first, first + 100))
        learner.teach(ids, (Y if first < 1200 else CHANGED)[ids])
    return learner


def new_learner(**settings):
    return ActiveLearner(["a", "b", "c"], 0.25, model_params={"landmarks": 128}, **settings)


@pytest.fixture(scope="module")
def learner():
    return run(new_learner())


def test_the_label_recovers_sooner(learner):
    ours, theirs = (each.predict(X[HELD]) for each in (learner, run(new_learner(drift=False))))
    truth = CHANGED[HELD]
    assert learner._ledger.training_start() == 0
    assert micro_f1(ours[:, 1:2], truth[:, 1:2]) > 0.85
    assert micro_f1(theirs[:, 1:2], truth[:, 1:2]) < 0.6
    assert micro_f1(ours[:, ::2], truth[:, ::2]) > micro_f1(theirs[:, ::2], truth[:, ::2]) - 0.02


def test_rule_9_the_model_is_that_of_one_training_on_the_whole_log(learner):
    trained = learner._trained
    at_once = trained.pipeline.model.learn(trained.pipeline.lessons(learner._ledger))
    expected = at_once.predict(Features.of(X)).probabilities
    np.testing.assert_allclose(learner.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("stop", [1300, 1700], ids=["before it is found", "after"])
def test_a_loaded_learner_goes_on_alike(learner, stop, tmp_path):
    first = run(new_learner(), stop=stop)
    first.save(tmp_path / "saved")
    loaded = run(ActiveLearner.load(tmp_path / "saved"), stop)
    assert loaded._ledger.forgetting.outdated() == learner._ledger.forgetting.outdated() != {}
    np.testing.assert_allclose(loaded.predict_proba(X), learner.predict_proba(X), atol=1e-4)


def test_a_long_log_does_not_drown_the_answers_since_the_change():
    rows = Features.of(np.zeros((10_000, 1)))
    lessons = replace(Lessons.of(rows, np.zeros((10_000, 1))), outdated={0: 9900})
    assert last_retune(lessons, 768) > 9960
    chosen = sample(lessons, 768)
    assert len(set(chosen)) == 768 and np.count_nonzero(chosen >= 9900) == 100
