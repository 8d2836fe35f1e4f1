import shlex
import subprocess

import numpy as np
import pytest

from askwise.cli.status import suspect_lines
from askwise.service import ActiveLearner
from askwise.service.core.reports.annotations import Fit, suspects_among
from askwise.service.worker.gauges import MOST_SUSPECTS, SuspectGauges
from askwise.service.worker.metrics import Metrics


def work(learner, rng, count, annotator, flips=False):
    for _ in range(count // 20):
        X = rng.normal(size=(20, 4))
        ids = learner.query(X)
        truth = X[np.array(ids) % 20] > 0
        learner.teach(ids, rng.random(truth.shape) < 0.5 if flips else truth, annotator=annotator)


def after(first, then, flips):
    learner, rng = ActiveLearner(list("abcd"), budget="100%"), np.random.default_rng(0)
    work(learner, rng, 100, first)
    work(learner, rng, 40, then, flips)
    return learner


def fits(rng, rounds):
    """`rounds` gives each annotator's mean misfit, for one answer of each."""
    pairs = [pair for each in rounds for pair in each.items()]
    return [Fit(at, who, (rng.normal(mean), 0.5)) for at, (who, mean) in enumerate(pairs)]


@pytest.mark.parametrize(("first", "compared"), [("bob", "earlier"), ("ann", "others")])
def test_coin_flips_are_pointed_at(first, compared):
    [suspect] = after(first, "bob", flips=True).suspects()
    assert (suspect["annotator"], suspect["compared_with"]) == ("bob", compared)
    assert 35 <= suspect["answers"] <= 45


def test_honest_annotators_are_not():
    assert after("ann", "bob", flips=False).suspects() == []


def test_a_saved_learner_has_the_same_suspects(tmp_path):
    learner = after("ann", "bob", flips=True)
    learner.save(tmp_path / "saved")
    assert ActiveLearner.load(tmp_path / "saved").suspects() == learner.suspects() != []


def test_a_stream_that_gets_harder_for_everyone_has_no_suspect():
    rounds = [{"a": 0, "b": 0}] * 100 + [{"a": 3, "b": 3}] * 50
    assert suspects_among(fits(np.random.default_rng(0), rounds)) == []


def test_who_met_only_the_young_model_is_no_suspect():
    assert suspects_among(fits(np.random.default_rng(0), [{"a": 3}] * 50 + [{"b": 0}] * 200)) == []


def test_the_start_of_a_long_fault_is_found():
    [suspect] = suspects_among(fits(np.random.default_rng(0), [{"a": 0}] * 200 + [{"a": 4}] * 700))
    assert abs(suspect.since - 200) <= 3


def test_the_metric_has_few_series_and_drops_them(monkeypatch):
    rounds = [{"good": 0}] * 200
    for number in range(MOST_SUSPECTS + 2):
        rounds += [{f"bad {number}": 5}] * 16 + [{"good": 0}] * 130
    found = suspects_among(fits(np.random.default_rng(0), rounds))
    monkeypatch.setattr("askwise.service.worker.gauges.suspects", lambda _: found)
    metrics, ledger = Metrics(), ActiveLearner(["a"])._ledger
    gauges = SuspectGauges(metrics)
    gauges.read(ledger)
    assert metrics.registry.get_sample_value("askwise_suspect_annotators") == MOST_SUSPECTS + 2
    assert len(metrics.suspect_since.collect()[0].samples) == MOST_SUSPECTS
    found, ledger.offset = [], ledger.offset + 1
    gauges.read(ledger)
    assert metrics.suspect_since.collect()[0].samples == []


@pytest.mark.parametrize("name", ["bob", "o'neil; echo $HOME", "a\x1b[2J\nb"])
def test_the_command_keeps_the_name_whole(name):
    suspect = {"annotator": name, "since": "T", "answers": 40, "compared_with": "others"}
    lines = list(suspect_lines([suspect], {"name": "tickets", "broker": None}))
    assert all(text.isprintable() for _, text in lines)
    words = lines[1][1].partition("askwise retract ")[2]
    script = f"printf {shlex.quote('%s|')} {words}"
    said = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode()
    assert said == f"--annotator|{name}|--since|T|--name|tickets|"
