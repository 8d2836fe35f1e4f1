import csv

import numpy as np
import pytest

from askwise.service import ActiveLearner, Predictor
from support.data import ROOT

DECIDING = "I was charged twice for my subscription, please refund the payment."
SENTENCES = [
    f"{who} {did} {where}."
    for who in ("The heron", "A shepherd", "Our geologist", "That violinist")
    for did in ("wandered along", "sketched", "slept beside")
    for where in ("the frozen river at dawn", "a meadow full of poppies", "the old granite quarry")
]


def buried(text, at, sentences=SENTENCES):
    return " ".join([*sentences[:at], text, *sentences[at:]])


@pytest.fixture(scope="module")
def tickets():
    with (ROOT / "evaluation" / "tickets.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [list(filter(None, r["labels"].split("|"))) for r in rows]


def taught(X, Y):
    learner = ActiveLearner(sorted(set().union(*Y)))
    learner.teach(range(len(X)), Y, X)
    return learner


@pytest.fixture(scope="module")
def learner(tickets):
    return taught(*tickets)


def chance(learner, label, X):
    return learner.predict_proba(X)[:, learner.labels.index(label)]


@pytest.mark.parametrize("at", [0, 17, len(SENTENCES)])
def test_a_passage_decides_wherever_it_lies(learner, at):
    alone, within, without = chance(
        learner, "billing", [DECIDING, buried(DECIDING, at), buried("", 0)]
    )
    assert alone > 0.95 and within > 0.9 and without < 0.1


@pytest.mark.parametrize(
    "text",
    [
        buried(DECIDING, 17).replace(".", ""),
        "山下有一条小河" * 200 + "。" + DECIDING,
        "x" * 3000 + "\n" + DECIDING,
        buried(DECIDING, 500, SENTENCES * 15),
    ],
    ids=["no full stops", "no spaces", "one long word", "past the word vectors' limit"],
)
def test_any_long_text_is_cut(learner, text):
    assert chance(learner, "billing", [text]) > 0.6


def test_a_row_does_not_depend_on_those_beside_it(learner):
    X = [DECIDING, " " * 900, "." * 900, *(buried(DECIDING, at) for at in range(32)), "hello"]
    X = [{"text": text, "features": {"size": row}} for row, text in enumerate(X)]
    alone = np.vstack([learner.predict_proba([each]) for each in X])
    np.testing.assert_allclose(learner.predict_proba(X), alone, atol=1e-4)


def test_a_label_of_whole_documents_is_still_learned(tickets):
    rng = np.random.default_rng(0)
    essays = [" ".join(rng.choice(tickets[0], 30)) for _ in range(50)]
    learner = taught(tickets[0] + essays[:40], tickets[1] + [["digest"]] * 40)
    assert learner.predict(essays[40:])[:, learner.labels.index("digest")].all()


def test_saved_models_score_passages_too(learner, tmp_path):
    X = [buried(DECIDING, 17)]
    learner.save(tmp_path / "whole")
    learner.save_without_data(tmp_path / "bare")
    whole, bare = ActiveLearner.load(tmp_path / "whole"), Predictor(tmp_path / "bare")
    np.testing.assert_allclose(whole.predict_proba(X), learner.predict_proba(X), atol=1e-4)
    assert chance(bare, "billing", X) > 0.9


def test_an_explanation_names_the_passages_words(learner):
    [explained] = learner.explain(buried(DECIDING, 17), "billing")["labels"]
    assert explained["predicted"] and explained["for"][0]["word"] in DECIDING
