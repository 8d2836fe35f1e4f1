import csv
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service import ActiveLearner
from support.stream import open_stream

TEXTS = ["it crashed", "refund me"] * 15


def askwise(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def predicted(*arguments):
    result = askwise("predict", *arguments)
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def write_csv(name, texts, with_ids):
    lines = [f"{n},{text}" if with_ids else text for n, text in enumerate(texts)]
    Path(name).write_text("\n".join(["id,text" if with_ids else "text", *lines]))


@pytest.fixture(params=[True, False], ids=["numbered", "no ids"])
def with_ids(request, tmp_path, monkeypatch):
    """Row 0 is answered against all its like, row 1 in part, and row 2 is skipped."""
    monkeypatch.chdir(tmp_path)
    write_csv("tickets.csv", TEXTS, request.param)
    with open_stream("askwise.db", "askwise") as stream:
        worker = stream.worker(budget="100%", audit_share=0)
        askwise("send", "tickets.csv")
        stream.drain(worker)
        ids = sorted(
            worker.ledger.queries.first, key=lambda id_: int(id_.split("-")[id_[0] == "r"])
        )
        stream.answer(
            {"id": ids[0], "labels": ["billing"]},
            {"id": ids[1], "labels": {"bug": True}},
            {"id": ids[2], "skip": True},
            *({"id": ids[n], "labels": ["billing" if n % 2 else "bug"]} for n in range(3, 28)),
        )
        stream.drain(worker)
    return request.param


def test_answers_are_kept_label_by_label_and_marked(with_ids):
    plain, said = predicted("tickets.csv")
    assert [row["labels"] for row in plain[:2]] == [["bug"], ["billing"]]
    assert "provenance" not in plain[0]
    assert "2 of 27 answered rows came out with other labels" in said

    kept, said = predicted("tickets.csv", "--keep-answers")
    _, mixed, by_model = (row["probabilities"] for row in kept[:3])
    chances = 1, mixed["billing"], by_model["bug"] * (1 - by_model["billing"])
    sure = [{"confidence": pytest.approx(chance, abs=1e-4)} for chance in chances]
    assert [(row["labels"], row["provenance"]) for row in kept[:3]] == [
        (["billing"], {"source": "answer", "answered": ["bug", "billing"]} | sure[0]),
        (["billing", "bug"], {"source": "mixed", "answered": ["bug"]} | sure[1]),
        (["bug"], {"source": "model", "answered": []} | sure[2]),
    ]
    assert [row["probabilities"] for row in kept] == [row["probabilities"] for row in plain]
    assert "Kept the answers of 27 answered rows; the model differs on 2" in said

    askwise("export", "--model", "tags.askwise")
    offline = ["--keep-answers", "--model", "tags.askwise", "--broker", "none.db"]
    assert predicted("tickets.csv", *offline)[0] == kept
    askwise("predict", "tickets.csv", *offline, "--out", "tagged.csv")
    with Path("tagged.csv").open(encoding="utf-8-sig", newline="") as file:
        row = list(csv.DictReader(file))[1]
    cells = [row[name] for name in ("labels", "provenance:source", "provenance:answered")]
    assert cells == ["billing|bug", "mixed", "bug"]
    assert predicted("tagged.csv", *offline)[0] == kept


def test_another_file_with_the_same_row_numbers_gets_no_answers(with_ids):
    write_csv("other.csv", [f"{text} again" for text in TEXTS], with_ids)
    rows, said = predicted("other.csv", "--keep-answers")
    assert {row["provenance"]["source"] for row in rows} == {"model"}
    assert "no answer was kept" in said
    assert ("27 rows whose id was answered with another text" in said) == with_ids
    assert "answered" not in predicted("other.csv")[1]


@pytest.mark.parametrize("form", [np.float32, np.float64, sp.csr_array])
def test_a_learner_saved_from_python_keeps_its_answers(form, tmp_path):
    x = np.array([[0.1, 0], [0, 0.7], [0.3, 0.3]])
    learner = ActiveLearner(["a", "b"], budget="100%")
    for id_ in learner.query(form(x), ids=["0", "1", "2"]):
        learner.teach([id_], [["a"]])
    learner.save(tmp_path / "saved.askwise")
    x[2, 0] = 0.4
    rows = [json.dumps({"id": n, "features": row}) for n, row in enumerate(x.tolist())]
    (tmp_path / "x.jsonl").write_text("\n".join(rows))
    kept, _ = predicted(
        tmp_path / "x.jsonl", "--keep-answers", "--model", tmp_path / "saved.askwise"
    )
    assert [row["provenance"]["source"] for row in kept] == ["answer", "answer", "model"]
