"""Targets and unsure labels on a running stream."""

import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.models.kernel.fit import Fit
from askwise.service.errors import InputError
from support.stream import open_stream


@pytest.fixture
def stream(tmp_path):
    with open_stream(tmp_path / "log.db", "test") as opened:
        yield opened


def command(stream, name, *flags):
    place = ["--broker", stream.settings().broker, "--name", stream.topics.stream]
    result = CliRunner().invoke(app, [name, *place, *map(str, flags)], catch_exceptions=False)
    return result.stdout


def taught(stream, folder):
    worker = stream.worker(labels="high,low,rare")
    rows = [
        {
            "id": f"t{n}",
            "features": [x],
            "labels": ["high" if x > 0 else "low"] + ["rare"] * (n > 57),
        }
        for n, x in enumerate(np.linspace(-1, 1, 60).tolist())
    ]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command(stream, "send", folder / "rows.jsonl", "--labelled")
    stream.drain(worker)
    return worker


def predicted(stream, worker, x):
    stream.send([{"features": [x]}])
    stream.drain(worker)
    return stream.predictions()[-1]


def test_a_worker_follows_new_targets_without_training(stream, tmp_path, monkeypatch):
    worker = taught(stream, tmp_path)
    before = predicted(stream, worker, 1.0)
    assert sorted(before["labels"]) == ["high", "rare"] and "unsure" not in before
    monkeypatch.setattr(Fit, "calibrated", None)
    said = command(stream, "configure", "--decide", "precision>=0.9", "--unsure", "on")
    assert "decide of '*': none -> precision>=0.9" in said
    stream.drain(worker)
    after = predicted(stream, worker, 1.0)
    assert (after["labels"], after["unsure"]) == (["high"], ["rare"])


def test_status_and_exports_know_the_targets_after_a_rename(stream, tmp_path):
    taught(stream, tmp_path)
    targets = ["--decide", "rare=precision>=0.9", "--decide", "high=recall>=0.9"]
    command(stream, "configure", *targets, "--decide", "low=0.5", "--unsure", "on")
    command(stream, "configure", "--rename-label", "rare=top", "--decide", "low=")
    status = command(stream, "status")
    assert "top: precision>=0.9 cannot be met yet (2 positives), so it is not predicted" in status
    assert "high: recall>=0.9 is not confirmed, with too few audits; predicted above" in status
    assert list(json.loads(command(stream, "status", "--json"))["targets"]) == ["high", "top"]
    for flags in ([], ["--without-data"]):
        model, out = tmp_path / f"{len(flags)}.askwise", tmp_path / f"{len(flags)}.csv"
        command(stream, "export", "--model", model, *flags)
        command(stream, "predict", tmp_path / "rows.jsonl", "--model", model, "--out", out)
        *_, last = csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines())
        assert (last["askwise:labels"], last["provenance:unsure"]) == ("high", "top")


def test_a_model_without_leave_one_out_results_is_refused_with_a_precision(stream):
    stream.worker(labels="a,b", model="svm", strategy="random")
    with pytest.raises(InputError, match="needs leave-one-out results"):
        command(stream, "configure", "--decide", "a=precision>=0.9")
