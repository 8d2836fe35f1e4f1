"""`askwise predict` on a file that is long enough to be shared among processes."""

import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

from askwise.service import ActiveLearner
from support.backlog import read_csv, texts, truth, write_csv
from support.processes import wait_for

ROWS = 20_000
LABELS = sorted({label for text in texts(200) for label in truth(text)})


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    learner, path = ActiveLearner(LABELS, word_vectors="off"), tmp_path_factory.mktemp("m") / "m"
    learner.teach(range(100), list(map(truth, texts(100))), X=texts(100))
    learner.save(path)
    return learner, path


@pytest.fixture
def predict(taught, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("big.csv", ["id", "text"], enumerate(texts(ROWS)))
    started = []

    def start(*words, **streams):
        command = [sys.executable, "-m", "askwise.cli", "predict", *words, "--model", taught[1]]
        streams |= {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        started.append(subprocess.Popen(command, **streams))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_each_row_gets_its_own_probabilities_and_its_answer(predict, taught):
    process = predict("big.csv", "--out", "out.csv", "--keep-answers")
    assert "Kept the answers of 100 answered rows" in process.communicate()[1]
    rows = read_csv("out.csv")
    assert [(row["id"], row["text"]) for row in rows] == [
        (str(n), text) for n, text in enumerate(texts(ROWS))
    ]
    written = [[float(row[f"probability:{label}"]) for label in LABELS] for row in rows]
    np.testing.assert_allclose(written, taught[0].predict_proba(texts(ROWS)), atol=1e-4)
    assert [row["provenance:source"] for row in rows] == ["answer"] * 100 + ["model"] * (ROWS - 100)


def test_standard_output_has_the_rows_in_order(predict):
    lines, _ = predict("big.csv", stdout=subprocess.PIPE).communicate()
    assert [json.loads(line)["id"] for line in lines.splitlines()] == list(map(str, range(ROWS)))


def test_a_late_fault_names_its_line_and_leaves_no_file(predict):
    with Path("big.csv").open("a", newline="") as file:
        csv.writer(file).writerow(["last", "one cell", "too many"])
    assert f"line {ROWS + 2}: 3 cells" in predict("big.csv", "--out", "out.csv").communicate()[1]
    assert list(Path().iterdir()) == [Path("big.csv")]


def forks_of(process):
    own = Path(f"/proc/{process.pid}/cmdline").read_bytes()
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [int(each) for each in children if Path(f"/proc/{each}/cmdline").read_bytes() == own]


@pytest.mark.skipif(sys.platform != "linux" or joblib.cpu_count() < 2, reason="nothing forks")
@pytest.mark.parametrize("end", ["ctrl-c", "parent killed", "child killed"])
def test_no_process_is_left_behind(predict, end):
    process = predict("-", "--format", "csv", "--out", "out.csv", stdin=subprocess.PIPE)
    process.stdin.write(content := Path("big.csv").read_text(encoding="utf-8"))
    process.stdin.flush()
    wait_for(lambda: len(forks_of(process)) > 1, "the forks")
    if end == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        os.kill(process.pid if end == "parent killed" else forks_of(process)[0], signal.SIGKILL)
    _, said = process.communicate(content, timeout=20)  # which waits for all who share the pipe
    assert process.returncode == {"ctrl-c": 130, "parent killed": -9, "child killed": 1}[end]
    assert "Traceback" not in said
    assert ("was killed" in said) == (end == "child killed")
    assert not Path("out.csv").exists()
