"""Binary relevance with linear support vector machines, as Cherman et al. set them up."""

import warnings
from threading import Lock

import numpy as np
from scipy.special import expit

from askwise.models.base import Prediction
from askwise.models.features import Features, Floats, Matrix
from askwise.models.features.scaling import Ranges
from askwise.models.lessons import Lessons
from askwise.models.parameters import number
from askwise.models.refitting import RefittingModel

__all__ = ["SvmModel"]

# liblinear has one random generator a process, so two threads would change each other's result.
_LIBLINEAR = Lock()


class SvmModel(RefittingModel):
    """One L2-loss SVM for each label. A probability is the logistic of the margin.

    Args:
        c: The cost of a margin violation. A smaller one regularises more.

    >>> from askwise.models import Features, Lessons
    >>> lessons = Lessons.of(Features.of([[0], [1], [8], [9]]), [[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> model = SvmModel().learn(lessons)
    >>> model.predict(Features.of([[9]])).decisions.tolist()
    [[False, True]]
    """

    def __init__(self, c: float = 1.0) -> None:
        self.c = number("c", c, 1e-6, 1e6)

    def fit(self, features: Features, targets: Floats, lessons: Lessons) -> None:
        self._ranges = Ranges.fit(features)
        rows = self._ranges.transform(features)
        positives, negatives = (targets == 1).sum(axis=0), (targets == 0).sum(axis=0)
        # What a label gets when there is nothing to separate: 1 or -1 if all its answers agree.
        self._biases = (positives - negatives) / np.maximum(positives + negatives, 1)
        self._weights = np.zeros((rows.shape[1], lessons.label_count))
        mixed = np.flatnonzero((positives > 0) & (negatives > 0))
        if len(mixed) and rows.shape[1]:
            planes = _separate(rows, targets[:, mixed], self.c, lessons.seed)
            self._weights[:, mixed], self._biases[mixed] = planes[:-1], planes[-1]

    def predict(self, features: Features) -> Prediction:
        margins = self._ranges.transform(features) @ self._weights + self._biases
        return Prediction(expit(margins), margins > 0)


def _separate(rows: Matrix, targets: Floats, c: float, seed: int) -> Floats:
    """For each label, a column of weights that ends with the bias."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    generator = np.random.RandomState(0)
    svm = LinearSVC(C=c, tol=0.01, dual=True, random_state=generator)
    planes: dict[bytes, Floats] = {}  # rare labels often have the very same answers
    with (
        _LIBLINEAR,
        config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        for answers in targets.T:
            if answers.tobytes() not in planes:
                judged = np.isfinite(answers)
                generator.seed(seed % 2**32)
                svm.fit(rows if judged.all() else rows[judged], answers[judged] == 1)
                planes[answers.tobytes()] = np.append(svm.coef_, svm.intercept_)
    return np.column_stack([planes[answers.tobytes()] for answers in targets.T])
