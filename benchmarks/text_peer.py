"""The usual pipeline for few labelled texts: sentence embeddings and logistic regression."""

import sqlite3
import warnings
from contextlib import closing
from functools import cache

import numpy as np
from efficiency_peers import best_threshold
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier

from askwise.evaluation.measures import micro_f1
from askwise.service.core.state.settings import MINILM
from askwise.service.pipeline.sentences import SentenceModel

PENALTIES = (0.3, 0.03, 0.003)  # scikit-learn's 1 / C
FOLDS = 5


@cache
def minilm():
    return SentenceModel(MINILM)


def embedded(texts, path):
    """Embedding is the slowest part of the benchmark, so vectors are kept in the file `path`."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("create table if not exists minilm (text primary key, vector)")
        kept = dict(db.execute("select * from minilm"))
        if new := [text for text in texts if text not in kept]:
            rows = minilm()(new).astype(np.float32)
            vectors = {text: row.tobytes() for text, row in zip(new, rows, strict=True)}
            db.executemany("replace into minilm values (?, ?)", vectors.items())
            kept |= vectors
    return np.array([np.frombuffer(kept[text], np.float32) for text in texts])


def probabilities(X, Y, unseen, penalty):
    """With no hidden layer, this is a logistic regression for each label, all fitted at once."""
    regression = MLPClassifier((), solver="lbfgs", alpha=penalty, tol=1e-3, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return regression.fit(X, Y).predict_proba(unseen)


def tuned_decisions(X, Y, unseen):
    """The penalty and the threshold are those with the best cross-validated micro-F1."""
    # The same regression, in no more columns than there are rows.
    centre = X.mean(axis=0)
    basis = np.linalg.svd(X - centre, full_matrices=False).Vh.T
    X, unseen = (X - centre) @ basis, (unseen - centre) @ basis

    def validated(penalty):
        folds = KFold(FOLDS).split(X)
        scores = np.vstack([probabilities(X[fit], Y[fit], X[out], penalty) for fit, out in folds])
        threshold = best_threshold(scores, Y)
        return micro_f1(Y, scores >= threshold), penalty, threshold

    _, penalty, threshold = max(map(validated, PENALTIES))
    return probabilities(X, Y, unseen, penalty) >= threshold
