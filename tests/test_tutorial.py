"""The tutorial's commands, run as they are written."""

import re
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.evaluation.measures import micro_f1
from askwise.service.files import ReadOptions, load_dataset
from support.data import ROOT
from support.processes import Processes
from support.web import Annotator


def commands():
    text = (ROOT / "docs/guide/tutorial.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [shlex.split(line) for block in blocks for line in block.splitlines()]


def answer_to_the_end(sitting, truth):
    reader = Annotator(sitting.wait_for_log(r"Answer at (\S+)")[1], "reader")
    while "why_empty" not in (leased := reader.lease()):
        for query in leased["queries"]:
            applying = truth.Y[truth.ids.index(query["id"])] == 1
            reader.answer(query["id"], np.array(truth.label_names)[applying].tolist())
    is_met = "is met" in leased["why_empty"]
    sitting.stop(0 if is_met else 3)
    return is_met


@pytest.mark.slow
def test_the_tutorial_ends_in_a_well_labelled_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    met = []
    with Processes(tmp_path) as processes:
        for program, *arguments in commands():
            if program == "python":
                processes.python(*arguments).finish()
                truth = load_dataset("tickets.csv")
            elif arguments[0] == "label":
                sitting = processes.askwise(*arguments, "--no-browser")
                met.append(answer_to_the_end(sitting, truth))
            else:
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output
    answers, predicted = load_dataset("answers.csv"), load_dataset("predicted.csv")
    labelled = load_dataset("tickets.labelled.csv", ReadOptions(label_columns=["askwise:labels"]))
    assert (met, labelled.ids, labelled.X) == ([False, True], truth.ids, truth.X)
    assert 60 < len(answers) < 200 and (tmp_path / "tickets.labelled.csv.report.html").exists()
    assert predicted.ids == truth.ids
    found = labelled.Y[:, [labelled.label_names.index(name) for name in truth.label_names]]
    unseen = ~np.isin(truth.ids, answers.ids)
    assert np.array_equal(found[~unseen], truth.Y[~unseen])
    assert micro_f1(truth.Y, found) >= 0.9
    Y = truth.Y[unseen]
    assert micro_f1(Y, found[unseen]) > micro_f1(Y, np.ones_like(Y)) + 0.15
