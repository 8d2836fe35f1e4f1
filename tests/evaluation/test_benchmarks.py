"""The benchmarks run to their ends at small sizes. Their figures are not judged here."""

import csv
import gzip
import json
import re
import sys

import numpy as np
import pytest

from askwise.evaluation.measures import micro_f1
from support.data import ROOT
from support.processes import Processes

pytestmark = pytest.mark.slow


def printed(folder, script, *flags):
    with Processes(folder) as processes:
        return processes.python(ROOT / "benchmarks" / script, *flags).finish()


def printed_rows(folder, script, *flags):
    output = printed(folder, script, *flags)
    return re.findall(r"^\| (.*?) +\|.* \d[\d.,]*%? \|$", output, re.MULTILINE)


def test_scale(tmp_path):
    rows = printed_rows(tmp_path, "scale.py", "--sizes", 20, 24, "--labels", 7, "--answers", 30)
    assert rows == ["dense"] * 3 + ["sparse"] * 3 + ["dense", "sparse", "20", "24", "7"]


def test_through_kafka(tmp_path, kafka_broker, arff_folder):
    flags = "--broker", kafka_broker, "--instances", 2000, "--rounds", 1, "--seconds", 1
    texts = "--texts", arff_folder.parent / "text"
    rows = printed_rows(tmp_path, "through_kafka.py", arff_folder, *texts, *flags)
    formats = ["JSON both ways", "Arrow in, JSON out", "Arrow both ways"]
    latency = ["not learning", "learning up to answer 1,020"]
    assert rows == [*formats, "single JSON instances", *latency, *formats]


def test_workers(tmp_path):
    rows = printed_rows(tmp_path, "workers.py", "--instances", 4000)
    assert rows == ["2", "1", "budget", "5%", "1%", "0.1%"]


def test_soak(tmp_path):
    flags = "--warm-up", 200, "--instances", 1000, "--answers", 500
    rows = printed_rows(tmp_path, "soak.py", *flags)
    assert rows == [f"{seen:,}" for seen in range(200, 1701, 100)]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_speed(tmp_path, arff_folder):
    """A case of each kind. This code stands in for the release."""
    own = "python", "command/label-until", "command/status-erased", "http/batch", "kafka/results"
    flags = "--texts", arff_folder.parent / "text", "--rounds", 1, "--cases", *own, "page"
    output = printed(tmp_path, "speed.py", arff_folder, *flags, "--times", 0.1)
    names = re.findall(r"^\| (\w+/[^|]+) \| [\d,]+ \w+ \| [\d.]+ \|", output, re.MULTILINE)
    assert len(names) == 24 and names[-1] == "embedded/results"
    flags = *flags[:5], "command/send", "--release", sys.executable, "--times", 0.01, 0.1
    two = r"[\d.]+, [\d.]+"
    row = rf"command/send \| 100 rows \| {two} \| [\d.]+ \| {two} \|  \| {two}"
    assert re.search(row, printed(tmp_path, "speed.py", arff_folder, *flags))


def test_efficiency(tmp_path, arff_folder):
    rows = printed_rows(tmp_path, "efficiency.py", arff_folder, "--sets", "emotions", "--seeds", 0)
    assert rows[0] == "emotions" and "same model, random queries" in rows
    assert (tmp_path / "results" / "efficiency.png").exists()


def test_efficiency_in_a_long_run(tmp_path, arff_folder):
    flags = "--long", "--sets", "emotions", "--seeds", 0
    rows = printed_rows(tmp_path, "efficiency.py", arff_folder, *flags)
    assert rows[:3] == ["emotions", "never settled", "every answer a landmark"]


@pytest.fixture
def tickets(tmp_path):
    """The flags for a set of 2,100 texts."""
    with (ROOT / "evaluation" / "tickets.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    with gzip.open(tmp_path / "tickets.jsonl.gz", "wt") as file:
        for number, row in enumerate(rows * 7):
            labels = row["labels"].split("|") if row["labels"] else []
            print(json.dumps({"text": f"{row['text']} {number}", "labels": labels}), file=file)
    return tmp_path, "--sets", "tickets", "--answers", 30


def test_text(tmp_path, tickets):
    contenders = "default", "opaque-names", "shuffled-names", "words-alone", "random"
    output = printed(tmp_path, "text.py", *tickets, "--seeds", 0, 1, "--contenders", *contenders)
    gains = re.findall(r"\| all \| (\S+) ± \S+ \| \S+ ± \S+ \| (\S+) ± ", output)
    assert len(gains) == 4
    assert all(float(gain) > 0 and float(saving) > 1 for gain, saving in gains[:3])
    assert (tmp_path / "results" / "text.png").exists()


def test_text_long(tmp_path, arff_folder):
    flags = "--sets", "intents", "--seeds", 0, "--answers", 30
    rows = printed_rows(tmp_path, "text_long.py", arff_folder.parent / "text", *flags)
    assert rows == ["another set"] * 3 + ["the same set"] * 3


def test_the_peer_on_text_tunes_its_threshold_to_find_a_rare_label(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from text_peer import tuned_decisions

    rng = np.random.default_rng(0)
    Y = (rng.random((600, 3)) < 0.1).astype(float)
    X = 0.1 * (Y + rng.normal(0, 0.2, Y.shape))
    assert micro_f1(Y[100:], tuned_decisions(X[:100], Y[:100], X[100:])) > 0.85


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_text_cost(tmp_path, tickets):
    output = printed(tmp_path, "text_cost.py", *tickets, "--instances", 200)
    rates, peaks = re.findall(r"^\| tickets \| ([\d,]+) \| ([\d,]+) \|", output, re.MULTILINE)
    assert "0" not in rates
    assert int(peaks[0]) < int(peaks[1])  # so the first worker did go without the table


def test_drift_alarms(tmp_path, arff_folder):
    flags = "--sets", "emotions", "--long-sets", "emotions", "--seeds", 0, "--draws", 2000
    rows = printed_rows(tmp_path, "drift_alarms.py", arff_folder, *flags)
    assert rows[0] == "as for label efficiency" and rows[-4:] == ["emotions", "25", "50", "100"]
