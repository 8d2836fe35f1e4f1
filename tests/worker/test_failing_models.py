import json

import numpy as np
import pytest

from askwise.service import ActiveLearner
from askwise.service.errors import AskwiseError
from askwise.service.operations.configure import reconfigure
from askwise.service.operations.current_model import stream_model
from askwise.service.storage.archive import Archive, read_archive, write_archive
from askwise.service.storage.journal import Journal, read_ledger
from askwise.service.storage.output import OWN_STATE, Output
from askwise.service.worker.metrics import Metrics
from support import fussy
from support.fussy import POISON, poisoned
from support.stream import rows, truth

CAUSE = "ValueError: out of range"


def start(stream, model, **flags):
    metrics = Metrics()
    names = {"model": f"support.fussy:{model}", "strategy": "support.fussy:Closest"}
    worker = stream.worker(**names | flags, metrics=metrics)
    return worker, lambda name: metrics.registry.get_sample_value(f"askwise_{name}")


def teach(stream, instances, *workers):
    stream.answer(*({"instance": each, "labels": truth(each)} for each in instances))
    stream.drain(*workers)


@pytest.mark.parametrize("model", ["ChokesOnPoison", "ChokesLate"])
@pytest.mark.parametrize("place", [0, 3, 12])
@pytest.mark.parametrize("at_once", [1, 20])
def test_an_answer_on_which_training_raises_is_set_aside(stream, caplog, model, place, at_once):
    worker, sample = start(stream, model)
    instances = [*rows(0, place), poisoned("bad"), *rows(place, 12), poisoned("worse")]
    for at in range(0, len(instances), at_once):
        teach(stream, instances[at : at + at_once], worker)
    assert stream.status()["set_aside"] == {"bad": CAUSE, "worse": CAUSE}
    assert (worker.trained.version, len(worker.trained.lessons.current())) == (14, 12)
    assert (sample("set_aside_answers"), sample("training_failing")) == (2, 0)
    assert f"the answer for 'bad' is set aside: {CAUSE}" in caplog.text


def test_an_answer_is_set_aside_for_its_labels_until_it_is_corrected(stream):
    worker, sample = start(stream, "ChokesOnGaps")
    teach(stream, rows(0, 4), worker)
    stream.answer({"instance": rows(4, 5)[0], "labels": {"bug": True}})
    stream.drain(worker)
    assert list(stream.status()["set_aside"]) == ["r4"]
    stream.answer({"id": "r4", "labels": ["bug"]})
    stream.drain(worker)
    assert (sample("set_aside_answers"), len(worker.trained.lessons.current())) == (0, 5)


def test_a_start_sets_aside_what_no_worker_has_yet(stream, tmp_path):
    first, _ = start(stream, "ChokesOnPoison")
    stream.answer(*({"instance": e, "labels": []} for e in [*rows(0, 3), poisoned("bad")]))
    while first.ledger.examples.version < 4:
        first.answers.step()
    first.close()
    settings = stream.settings(model="support.fussy:ChokesOnPoison")
    archive = Archive.of(*stream_model(read_ledger(stream.transport, stream.topics), settings))
    write_archive(Output(tmp_path / "m", OWN_STATE), archive)
    assert read_archive(tmp_path / "m").ledger.examples.set_aside() == {"bad": CAUSE}

    second, _ = start(stream, "ChokesOnPoison")
    assert second.trained.version == 4
    stream.drain(second)
    assert stream.status()["set_aside"] == {"bad": CAUSE}


def test_rule_9_a_worker_unlearns_what_another_has_set_aside(stream, monkeypatch):
    failing, _ = start(stream, "ChokesOnPoison")
    coping, sample = start(stream, "ChokesOnPoison")
    with monkeypatch.context() as patch:
        patch.setattr(fussy.ChokesOnPoison, "check", fussy.BaseRates.check)
        stream.answer(*({"instance": e, "labels": truth(e)} for e in [*rows(0, 3), poisoned("x")]))
        while coping.trained.version < 4:
            failing.answers.step()
            coping.step(0.02)
    stream.drain(failing, coping)
    stream.drain(failing, coping)
    assert sample("set_aside_answers") == 1
    np.testing.assert_array_equal(coping.trained.model.rates, failing.trained.model.rates)


def test_another_model_learns_what_was_set_aside(stream):
    worker, sample = start(stream, "ChokesOnPoison")
    teach(stream, [*rows(0, 3), poisoned("bad")], worker)
    assert sample("set_aside_answers") == 1
    journal = Journal(stream.transport, stream.topics.journal)
    journal.catch_up()
    reconfigure(journal, stream.settings(model="support.fussy:BaseRates"))
    journal.close()
    stream.drain(worker)
    assert (sample("set_aside_answers"), len(worker.trained.lessons.current())) == (0, 4)


@pytest.mark.parametrize("model", ["WantsFive", "WantsPairs"])
def test_a_model_that_wants_more_answers_loses_none(stream, model):
    worker, sample = start(stream, model)
    for instance, labels in zip(rows(0, 6), [[], [], [], ["bug"], ["bug"], []], strict=True):
        stream.answer({"instance": instance, "labels": labels})
        stream.drain(worker)
    assert (worker.trained.version, stream.status()["set_aside"]) == (6, {})
    assert sample("model_errors_total") > 0 == sample("training_failing")


@pytest.mark.parametrize("model", ["HoldsFive", "RunsOutOfMemory"])
def test_a_failure_that_is_no_answers_fault_is_shown_and_survives_a_start(stream, model):
    worker, sample = start(stream, model)
    teach(stream, [*rows(0, 5), poisoned("big"), *rows(5, 8)], worker)
    assert (sample("training_failing"), stream.status()["set_aside"]) == (1, {})
    restarted, sample = start(stream, model)
    assert (restarted.trained.version, sample("training_failing")) == (5, 1)


def test_a_model_that_cannot_even_start_is_a_plain_error(stream):
    with pytest.raises(AskwiseError, match="cannot be trained: RuntimeError: no licence"):
        start(stream, "NeverLearns")


@pytest.mark.parametrize("budget", ["10%", "4 total"])
def test_a_refused_row_costs_only_its_own_prediction(stream, caplog, budget):
    worker, sample = start(stream, "RefusesPoison", budget=budget)
    stream.send([*rows(0, 20), poisoned("bad"), *rows(20, 39)])
    stream.drain(worker)
    predictions = stream.predictions()
    assert len(predictions) == 40
    assert [row["id"] for row in predictions if not row["probabilities"]] == ["bad"]
    assert f"failed on 1 instance(s), first on 'bad': {CAUSE}" in caplog.text
    assert len(stream.queries()) == 4
    assert sample("model_errors_total") > 0


@pytest.mark.parametrize("strategy", ["support.fussy:Closest", "random"])
def test_nan_is_not_published_and_the_asking_goes_on(stream, strategy):
    worker, sample = start(stream, "ReturnsNaN", strategy=strategy)
    stream.send([*rows(0, 39), poisoned("bad")])
    stream.drain(worker)
    predictions, queries = stream.predictions(), stream.queries()
    json.dumps([predictions, queries], allow_nan=False)
    assert [row["probabilities"] for row in predictions] == [{"billing": 0.5}] * 39 + [{}]
    assert (len(queries), sample("model_errors_total")) == (4, 1)


def test_the_learner_warns_of_an_answer_that_it_sets_aside(tmp_path):
    parts = {"model": fussy.ChokesOnPoison(), "strategy": "random"}
    learner = ActiveLearner(["a"], **parts)
    with pytest.warns(UserWarning, match=f"the answer for '2' is set aside: {CAUSE}") as told:
        learner.teach([1, 2, 3], [[1], [0], [1]], X=[[0], [POISON], [1]])
    assert told[0].filename == __file__
    learner.teach([4], [[1]], X=[[2]])
    learner.save(tmp_path / "saved")
    for each in (learner, ActiveLearner.load(tmp_path / "saved", **parts)):
        assert each.predict_proba([[0]]).tolist() == [[pytest.approx(4 / 5)]]


def test_the_learner_raises_a_failure_that_is_no_answers_fault():
    learner = ActiveLearner(["a"], model=fussy.WantsFive(), strategy="random")
    with pytest.raises(ValueError, match="too few"):
        learner.teach([1], [[1]], X=[[0]])


def test_the_learner_drops_a_candidate_that_its_model_refuses():
    learner = ActiveLearner(["a"], "2 total", model=fussy.RefusesPoison(), strategy=fussy.Closest())
    with pytest.raises(ValueError, match="out of range"):
        learner.query([[0], [POISON], [1]])
    assert len(learner.query([[2]])) == 2


def test_a_learner_whose_model_returns_nan_can_be_saved(tmp_path):
    parts = {"model": fussy.ReturnsNaN(), "strategy": fussy.Closest()}
    learner, rng = ActiveLearner(["a", "b"], "10%", **parts), np.random.default_rng(0)
    for _ in range(6):
        asked = learner.query(rng.normal(size=(300, 2)))
        learner.teach(asked, [[1, 1]] * len(asked))
    assert (learner.model_version, learner.learning()["gain_per_doubling"]) == (180, 0)
    learner.save(tmp_path / "saved")
    assert ActiveLearner.load(tmp_path / "saved", **parts).model_version == 180
