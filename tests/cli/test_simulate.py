import json
import sys
from pathlib import Path

import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.evaluation import plots, simulation
from askwise.evaluation.curves import Curve
from askwise.evaluation.experiment import Choice, Contender, Design, prepare, settled
from askwise.evaluation.measures import MEASURES
from askwise.evaluation.report import describe
from askwise.service.errors import InputError
from askwise.service.files import load_dataset

PLUGIN = """
from askwise.strategies import Strategy, highest

class Largest(Strategy):
    def __init__(self, column):
        self.column = column

    def select(self, model, pool, k, context):
        return highest(pool.blocks["vector"][:, self.column], k, context.rng)
"""


def write_rows(path, seed=0, count=120, text=False):
    with Path(path).open("w") as file:
        for x in np.random.default_rng(seed).normal(size=(count, 3)).round(3).tolist():
            labels = [name for name, value in zip("abc", x, strict=True) if value > 0]
            content = {"text": " ".join(["about", *(3 * name for name in labels)])}
            print(
                json.dumps({**(content if text else {"features": x}), "labels": labels}), file=file
            )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows("rows.jsonl")


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(plots, "save", lambda figure, path: None)


def simulate(flags, out="askwise-simulation"):
    arguments = ["simulate", "--jobs", "1", *flags.split()]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result, json.loads(Path(out, "results.json").read_text())


@pytest.mark.slow
def test_without_flags_it_compares_the_default_with_random():
    result, found = simulate("rows.jsonl")
    (file,) = found["files"]
    assert [each["strategy"] for each in file["results"]] == ["random", "variance"]
    random, chosen = (each["measures"]["micro-f1"] for each in file["results"])
    assert np.shape(chosen["runs"]) == (5, 20)
    assert chosen["final"]["mean"] > max(0.8, chosen["area"]["mean"])
    gain = chosen["final"]["mean"] - random["final"]["mean"]
    assert chosen["final_minus_random"]["mean"] == pytest.approx(gain)
    assert f"| {gain:+.3f} ±" in result.stdout
    assert "10 of 10 runs done" in result.stderr
    assert Path("askwise-simulation/table.md").read_text(encoding="utf-8") in result.stdout
    assert Path("askwise-simulation/curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    ("flags", "answers", "runs"),
    [
        ("--budget 6 --delay 30 --batch-size 40 --seeds 1", [3, 6], 1),
        ("--budget 10% --budget 5 --n-ini 2 --batch-size 40 --seeds 1", [0, 4, 5], 1),
        ("--protocol separated --rounds 2 --batch-size 5 --folds 3", [0, 5, 10], 3),
        ("--protocol remaining --model lpbhn --rounds 1 --n-ini 0 --seeds 2", [0, 10], 2),
    ],
)
def test_protocols(flags, answers, runs, text, no_pictures):
    write_rows("rows.jsonl", text=text)
    for each in simulate(f"rows.jsonl {flags}")[1]["files"][0]["results"]:
        assert each["answers"] == answers
        for figures in each["measures"].values():
            assert np.shape(figures["runs"]) == (runs, len(answers))
            assert 0 <= np.min(figures["runs"]) <= np.max(figures["runs"]) <= 1


def test_the_findings_follow_the_paired_intervals_and_the_measures_direction():
    experiment = prepare("rows", load_dataset("rows.jsonl"), settled(Design(seeds=(0, 1))))
    random = np.array([[0.2, 0.4, 0.6], [0.3, 0.5, 0.7]])
    scores = {"random": random, "up": random + 0.25, "even": random + np.array([[0.1], [-0.1]])}
    curves = [Curve(name, np.array([10, 20, 30]), runs) for name, runs in scores.items()]
    contenders = [Contender(Choice("kernel"), Choice(name)) for name in scores]
    outcome = simulation.FileResult(experiment, contenders, dict.fromkeys(MEASURES, curves))
    f1, loss = (" ".join(describe([outcome], m).split()) for m in ("micro-f1", "hamming-loss"))
    assert "its end. It matches random's final value from 20 answers on" in f1
    assert "even against random: not clearly different, along the curve and" in f1
    assert "up against random: worse, along the curve and at its end." in loss


def test_several_files_are_ranked_and_a_lower_loss_ranks_first():
    write_rows("$x^[red]|.jsonl", seed=1)
    result, found = simulate(
        "rows.jsonl $x^[red]|.jsonl --protocol separated --rounds 2 --seeds 1 --model svm "
        "--model svm,c=1e-6 --strategy random --measure hamming-loss"
    )
    ranks = found["across_files"]["hamming-loss"]["final"]
    assert (ranks["average_ranks"], ranks["friedman_p"]) == ([1, 2], 0.5)
    assert "svm,c=1e-06 + random" in result.stdout
    assert r"$x^\[red]\|.jsonl" in result.stdout
    pictures = {path.name for path in Path("askwise-simulation").glob("*.png")}
    assert pictures == {"critical-difference.png", "curves-1-rows.png", "curves-2-$x^[red]|.png"}


@pytest.mark.slow
def test_two_processes_find_a_plugin_and_give_the_same_results(no_pictures, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("simulated.py").write_text(PLUGIN)
    flags = "rows.jsonl --strategy simulated:Largest --strategy-param column=1 --seeds 2 --budget 4"
    try:
        _, parallel = simulate(f"{flags} --jobs 2 --out a/b", out="a/b")
    finally:
        get_reusable_executor(reuse=True).shutdown()
    _, found = simulate(flags)
    assert parallel == found
    assert found["files"][0]["results"][1]["strategy_params"] == {"column": 1}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model kernel --model svm --strategy variance", "does not work with model 'svm'"),
        ("--strategy varience", "did you mean 'variance'"),
        ("--model svm,c=-1", "model 'svm': c must be"),
        ("--strategy-param a=1", "needs a --strategy"),
        ("--rounds 3", "--rounds is for"),
        ("--protocol separated --delay 3", "--delay is for"),
        ("--protocol remaining --budget 5%", "--budget is for"),
        ("--budget 9/hour", "no clock"),
        ("--budget lots", "--budget: 'lots' is not a budget"),
        ("--budget 1%", "rows.jsonl: --budget 1% allows fewer than 2 queries on 80 rows"),
        ("--n-ini 500", "leaves none to ask for"),
        ("--n-ini inf", "must be a number"),
        ("--folds 500", "120 labelled rows are too few"),
        ("./rows.jsonl", "given twice"),
        ("bare.jsonl", "bare.jsonl: no row has a label"),
        ("--out curves.png", "name a folder"),
        ("--out rows.jsonl/x", "Not a directory"),
    ],
)
def test_mistakes_are_refused_before_any_work(flags, message, monkeypatch):
    Path("bare.jsonl").write_text('{"text": "no label"}\n')
    monkeypatch.delattr(simulation, "simulate")
    with pytest.raises(InputError, match=message):
        simulate(f"rows.jsonl {flags}")
    assert not Path("askwise-simulation").exists()
