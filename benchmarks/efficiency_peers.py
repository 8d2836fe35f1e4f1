"""What askwise is compared with, behind ActiveLearner's calls."""

from functools import partial
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.metrics import precision_recall_curve
from sklearn.preprocessing import StandardScaler

from askwise.evaluation.protocols import take
from askwise.service import ActiveLearner


def best_threshold(scores, Y):
    precision, recall, thresholds = precision_recall_curve(Y.ravel(), scores.ravel())
    return thresholds[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])]


def usual_scaler(X):
    if isinstance(X, list):
        return TfidfVectorizer()
    return TfidfTransformer() if sp.issparse(X) else StandardScaler()


class TunedRidge:
    """Random queries for a ridge regression, with its penalty and threshold by leave-one-out.

    Its scaler is fitted to the whole stream beforehand, which is in its favour.
    """

    def __init__(self, stream, labels, budget, seed):
        self.scaler = usual_scaler(stream.X).fit(stream.X)
        self.stream, self.taught = stream, []
        self.asker = ActiveLearner(labels, budget, seed, strategy="random", max_pending=10**6)

    def query(self, X, ids):
        return self.asker.query(X, ids)

    def teach(self, ids, Y):
        self.taught += ids
        X, Y = self.scaler.transform(take(self.stream.X, self.taught)), self.stream.Y[self.taught]
        # The same regression in as many columns as there are rows, so wide text stays cheap.
        self.basis = Nystroem("linear", n_components=len(Y), random_state=0).fit(X)
        X = self.basis.transform(X)
        penalties = np.geomspace(0.01, 10, 7) * np.square(X).sum() / len(X)
        ridge = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True)
        self.ridge = ridge.fit(X, Y)
        left_out = ridge.cv_results_[:, :, np.abs(penalties - ridge.alpha_).argmin()]
        self.threshold = best_threshold(left_out, Y)

    def predict(self, X):
        return self.ridge.predict(self.basis.transform(self.scaler.transform(X))) >= self.threshold


class NeverSettled(ActiveLearner):
    """Keeps the schedule of the first 800 answers, with its frequent and thorough re-tunes."""

    def __init__(self, stream, labels, budget, seed):
        super().__init__(labels, budget, seed)

    def teach(self, ids, Y):
        with patch("askwise.models.kernel.milestones._SETTLED", np.inf):
            super().teach(ids, Y)


def _askwise(stream, labels, budget, seed, **choices):
    return ActiveLearner(labels, budget, seed, **choices)


CONTENDERS = {
    "askwise": _askwise,
    "askwise, favouring macro-F1": partial(_askwise, model_params={"favour": "macro"}),
    "same model, random queries": partial(_askwise, strategy="random"),
    "tuned ridge, random queries": TunedRidge,
    "SVMs with score-dev": partial(_askwise, model="svm", strategy="score-dev", audit_share=0),
}
# Each gives up one of the savings of a long run.
LONG_CONTENDERS = {
    "askwise": _askwise,
    "never settled": NeverSettled,
    "every answer a landmark": partial(_askwise, model_params={"landmarks": 4096}),
    "same model, random queries": CONTENDERS["same model, random queries"],
}
