"""`ActiveLearner.label` labels all rows, stops at a target, and reports truly on the labels."""

import json

import numpy as np
import pytest

from askwise.models.base import Model, Prediction
from askwise.models.features import VECTOR
from askwise.service import ActiveLearner, InputError
from askwise.service.core.reports.words import in_words
from askwise.service.storage.archive import read_archive

LABELS = ["a", "b", "c"]


class Told(Model):
    """It learns nothing: a row's features are its probabilities."""

    def learn(self, lessons):
        return self

    def predict(self, features):
        return Prediction(features.blocks[VECTOR], features.blocks[VECTOR] > 0.5)


class Oracle:
    def __init__(self, Y):
        self.Y, self.asked = Y, []

    def __call__(self, rows):
        assert not set(rows) & set(self.asked)
        self.asked += rows
        return self.Y[rows]


def told(budget, seed=0, **settings):
    return ActiveLearner(LABELS, budget, seed, model=Told(), strategy="random", **settings)


def chances(rows, seed=0):
    rng = np.random.default_rng(seed)
    P = 1 / (1 + np.exp(-rng.normal(-2, 3, (rows, 3))))
    return P, 1.0 * (rng.random(P.shape) < P)


def vectors(rows=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, 1.0 * (X + rng.normal(scale=0.4, size=X.shape) > 0.3)


def f1(said, Y):
    return 2 * (said * Y).sum() / (said.sum() + Y.sum())


def holds(figure, truth):
    return figure["low"] - 1e-6 <= truth <= figure["high"] + 1e-6


def describes(result):
    """Each label's hits are the same by its precision and by its recall."""
    for given, figures in zip(
        result.labels.sum(axis=0), result.report["labels"].values(), strict=True
    ):
        count, precision, recall = (each["estimate"] for each in figures.values())
        assert given * precision == pytest.approx(count * recall, abs=0.1)
    return True


@pytest.mark.parametrize("is_useless", [False, True])
def test_the_intervals_hold_whatever_the_model(is_useless):
    held = []
    for seed in range(25):
        P, Y = chances(500, seed)
        result = told(100, seed).label(P[::-1] if is_useless else P, Oracle(Y))
        said, report = result.labels, result.report
        counts = zip(report["labels"].values(), Y.sum(axis=0), strict=True)
        held.append(
            [
                holds(report["micro_f1"], f1(said, Y)),
                holds(report["rows_right"], (said == Y).all(axis=1).mean()),
                np.mean([holds(each["count"], total) for each, total in counts]),
            ]
        )
        assert report["micro_f1"]["high"] - report["micro_f1"]["low"] < (0.5 if is_useless else 0.3)
    assert (np.mean(held, axis=0) >= 0.8).all()


def test_the_budget_pays_for_the_check_and_the_answers_are_in_the_labels():
    (X, Y), learner = vectors(), ActiveLearner(LABELS, 100)
    result = learner.label(X, oracle := Oracle(Y))
    report = json.loads(json.dumps(result.report))
    assert (report["met"], report["answers"], report["checks"]) == (None, 100, 30)
    assert (result.labels[oracle.asked] == Y[oracle.asked]).all() and describes(result)
    assert (result.confidence[oracle.asked] == 1).all() and learner.model_version == 100
    wrong = (result.labels != Y).any(axis=1)
    assert wrong[result.likeliest_wrong(40)].mean() > 1.5 * wrong.mean()


def test_several_targets_stop_it_sooner_than_a_random_order_would():
    P, Y = chances(3000)
    result = told(3000).label(P, Oracle(Y), ["f1>=0.9", "rows>=80%", "recall:b>=0.85"])
    said, report = result.labels, result.report
    assert report["met"] and report["more_answers"] == 0 and len(report["targets"]) == 3
    assert f1(said, Y) >= 0.9 and (said == Y).all(axis=1).mean() >= 0.8
    assert said[Y[:, 1] > 0, 1].mean() >= 0.85
    at_random = np.where(np.arange(3000)[:, None] < report["answers"], Y, P > 0.5)
    assert f1(at_random, Y) < f1(said, Y) - 0.01 and report["answers"] < 2000


def test_a_model_that_is_far_past_the_target_needs_only_a_short_check():
    _, Y = chances(3000)
    P = np.abs(Y - np.random.default_rng(0).random(Y.shape) ** 40 / 2)
    report = told(3000).label(P, Oracle(Y), "f1>=0.9").report
    assert report["met"] and report["answers"] <= 200


def test_a_budget_that_ends_first_gives_a_forecast_and_can_be_raised():
    (P, Y), learner = chances(3000), told(300)
    short = learner.label(P, oracle := Oracle(Y), "f1>=0.92").report
    assert short["met"] is False and len(oracle.asked) == 300
    learner.configure(budget=3000)
    assert learner.label(P, oracle, "f1>=0.92").report["met"]
    assert 0.6 < short["more_answers"] / (len(oracle.asked) - 300) < 1.6


@pytest.mark.parametrize("raised", [105, 300])
def test_a_raised_budget_ends_in_a_report_again(raised):
    (P, Y), learner = chances(1000), told(100)
    learner.label(P, oracle := Oracle(Y))
    learner.configure(budget=raised)
    report = learner.label(P, oracle).report
    assert report["answers"] == raised and report["checks"] >= 35


def test_a_run_that_breaks_off_in_the_check_goes_on_from_a_saved_file(tmp_path):
    def tiring(rows):
        if len(oracle.asked) > 75:
            raise KeyboardInterrupt
        return oracle(rows)

    (X, Y), learner = vectors(), ActiveLearner(LABELS, 100)
    whole, oracle = ActiveLearner(LABELS, 100).label(X, Oracle(Y)), Oracle(Y)
    with pytest.raises(KeyboardInterrupt):
        learner.label(X, tiring)
    learner.save(tmp_path / "saved")
    resumed = ActiveLearner.load(tmp_path / "saved").label(X, oracle)
    assert (resumed.labels == whole.labels).all()
    assert resumed.report["micro_f1"] == pytest.approx(whole.report["micro_f1"], abs=1e-3)


def test_the_report_follows_corrections_thresholds_and_erasures():
    (X, Y), learner = vectors(), ActiveLearner(LABELS, 150)
    first = learner.label(X, oracle := Oracle(Y))
    checks = oracle.asked[-10:]
    learner.teach(checks, 1 - Y[checks])
    corrected = learner.label(X, oracle)
    assert (corrected.labels != first.labels).sum() == 30 and describes(corrected)
    assert corrected.report["micro_f1"]["estimate"] < first.report["micro_f1"]["estimate"] - 0.05
    learner.configure(decide={"a": 0.99})
    assert describes(strict := learner.label(X, oracle)) and strict.report["checks"] == 45
    assert strict.labels[:, 0].sum() < first.labels[:, 0].sum()
    learner.erase(oracle.asked[:2])
    assert learner.label(X, oracle).report["rows"] == len(X) - 2


def test_more_rows_withdraw_the_report_until_they_are_checked():
    (P, Y), learner = chances(2000), told(100)
    learner.label(P[:500], oracle := Oracle(Y))
    grown = learner.label(P, oracle)
    assert grown.report is None and "have changed" in grown.why_no_report
    learner.configure(budget=130)
    assert learner.label(P, oracle).report["rows"] == 2000


def test_skipping_the_rows_that_the_model_has_wrong_meets_no_target():
    P, Y = chances(600)
    answers = np.where(((P > 0.5) != Y).any(axis=1, keepdims=True), np.nan, Y)
    result = told(300).label(P, Oracle(answers), "f1>=0.95")
    said, report = result.labels, result.report
    assert report["met"] is False and report["skipped_checks"] > 0
    assert holds(report["micro_f1"], f1(said, Y))
    assert holds(report["rows_right"], (said == Y).all(axis=1).mean())


def test_a_recall_is_not_met_by_giving_the_label_to_every_row():
    P, Y = chances(600)
    P[:, 0] = 0.9
    short = told(100).label(P, Oracle(Y), "recall:a>=0.9").report
    assert not short["met"] and "too many rows" in in_words(short).text()
    result = told(600).label(P, Oracle(Y), "recall:a>=0.9")
    assert result.report["met"] and Y[result.labels[:, 0] > 0, 0].mean() > 0.6


def test_a_label_that_no_row_has_is_known_only_once_all_are_read():
    P, Y = chances(200)
    P[:, 2], Y[:, 2] = 0.001, 0
    assert told(100).label(P, Oracle(Y), "recall:c>=0.9").report["met"] is False
    report = told(200).label(P, Oracle(Y), "recall:c>=0.9").report
    assert report["met"] and report["labels"]["c"]["recall"] is None


@pytest.mark.parametrize(("rows", "budget"), [(0, 9), (1, 9), (9, 9), (9, "1 total"), (9, 5)])
def test_a_tiny_file_gets_a_true_report(rows, budget):
    X, Y = vectors(rows)
    result = ActiveLearner(LABELS, budget).label(X, Oracle(Y))
    said, report = result.labels, result.report
    assert report["rows"] == rows
    assert not rows or holds(report["rows_right"], (said == Y).all(axis=1).mean())


def test_of_many_rows_only_some_are_scored_for_the_check():
    P, Y = chances(45_000)
    result = told(400).label(P, Oracle(Y))
    said, report = result.labels, result.report
    assert holds(report["micro_f1"], f1(said, Y))
    assert report["labels"]["a"]["count"]["estimate"] == pytest.approx(Y[:, 0].sum(), rel=0.15)


def test_a_share_is_spent_whole_however_few_queries_may_be_pending():
    P, Y = chances(1000)
    assert told("10%", max_pending=8).label(P, Oracle(Y)).report["answers"] == 100


def test_hard_rows_after_easy_ones_are_not_taken_for_drift(tmp_path):
    Y, learner = np.ones((4000, 3)), told(400)
    P = np.where(np.arange(4000)[:, None] % 8, 0.999, 0.49) * Y
    learner.label(P, Oracle(Y), "f1>=0.99")
    learner.save(tmp_path / "saved")
    assert read_archive(tmp_path / "saved").ledger.drifts == []


def test_mistakes_are_named_before_anything_is_asked():
    (P, Y), learner = chances(50), told(10)
    learner.teach([0], Y[:1], P[1:2])
    for arguments, cause in [
        ({"until": "recall:d>=0.9"}, "names no label"),
        ({"until": 0.9}, "is not a target"),
        ({"ids": ["x"] * 50}, "an id of its own"),
        ({}, "already stands for another row"),
    ]:
        with pytest.raises(InputError, match=cause):
            learner.label(P, Oracle(Y), **arguments)
    assert learner.pending == []
    with pytest.raises(InputError, match="a total or a share"):
        told("5/hour").label(P, Oracle(Y))
