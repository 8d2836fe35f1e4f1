"""The kernel model, and when it updates, recalibrates and re-tunes.

Theory of operation
-------------------

A row's score for a label is the label's base rate plus a kernel ridge regression on the answers,
which is the mean of a Gaussian process. All labels share one kernel, so one matrix inverse serves
them all. It also gives leave-one-out scores in closed form, and these stand in for a validation
set wherever something has to be chosen. A `Calibration` turns scores into probabilities, and
thresholds turn those into decisions.

Texts bring what is known before any answer (`features/label_priors.py`). Their word vectors stand
beside their words in the kernel. Their label priors, which say how near a text comes to a label's
name, are the regression's prior mean, with weights that the answers correct (`prior.py`). So a
label can be predicted before its first positive, and a name that misleads loses its say.
A text far longer than those that were taught is scored by its passages too (`passages.py`).

While there are at most `landmarks` answers, the regression is `Exact`. Beyond that it is a
`Nystrom` approximation on a sample of them, and a residual ridge on the sparse columns keeps what
rare words say. The calibration adds the evidence of single `Keywords`.

The model must be a function of the log alone, because workers read the log in different batches
and have to predict alike. So costly work is done at fixed lengths of the log (`milestones.py`),
and sees only the log up to there. There are three paces:

1. Whenever the log has grown by 20%, a `Retune` fixes the scales, the weights of the blocks,
   the kernel's width, the noise and the landmarks, and the regression is built afresh.
2. Whenever it has grown by 2%, the prior's weights, the keywords, the calibration and the
   thresholds are fitted to leave-one-out scores.
3. Every answer updates the regression and the base rates at once, and a correction first takes
   out what the earlier answer put in. Up to rounding, the order of these updates does not matter.

From 800 answers on, a model is *settled*, and the first two paces slow down. It
re-tunes at every second step of 20%, and at the others only a model with a residual ridge is built
afresh. It recalibrates at each step, and about every 500 answers or 2%, whichever is more.

`learn` brings a `Fit` to the last milestone of each kind in turn, and then to the log's end. It
changes nothing in place, so one thread can predict with the old fit meanwhile.
"""

from copy import copy
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from askwise.models.base import Prediction, State
from askwise.models.features import Features, Floats
from askwise.models.kernel.calibration import THRESHOLDS, Calibration, Keywords
from askwise.models.kernel.fit import Fit
from askwise.models.kernel.landmarks import squared_distances
from askwise.models.kernel.milestones import last_calibration, last_refit, last_retune
from askwise.models.kernel.priors import Counts
from askwise.models.kernel.regression import Nystrom, posterior_covariance
from askwise.models.kernel.retune import Retune
from askwise.models.kernel.tuning import Tuning, first_scaler
from askwise.models.lessons import Lessons
from askwise.models.parameters import one_of, whole_number
from askwise.models.posterior import Covariance, PosteriorModel

_LAYOUT = 3  # raise it whenever the same log would give another fit


class _FitSettings(NamedTuple):
    max_landmarks: int
    favour: str
    seed: int


def _state_of(fit: Fit, settings: _FitSettings) -> State:
    """What is cheap to work out again from the log is not saved."""
    state = {
        "identity": _identity(fit.length, len(fit.counts.judged), settings),
        "tuning": np.array([fit.retune.tuning.gamma, fit.retune.tuning.noise]),
        "calibration": fit.calibration.weights,
        "thresholds": fit.calibration.thresholds,
    }
    if isinstance(fit.regression, Nystrom):
        state["inverse"], state["solution"] = fit.regression.inverse, fit.regression.solution
        state["counts"] = np.stack([fit.counts.positive, fit.counts.judged])
        if fit.counts.partial is not None:
            state["partial"] = fit.counts.partial
    if len(fit.prior):
        state["prior"] = fit.prior
    if fit.ridge is not None:
        state["remainder"] = fit.ridge  # the residual ridge's name in saved models
    return state


def _fit_from(state: State, lessons: Lessons, settings: _FitSettings) -> Fit:
    labels = lessons.label_count
    if not np.array_equal(state["identity"], _identity(len(lessons), labels, settings)):
        raise ValueError("the saved kernel model is of another version, log or setting")
    tuning = Tuning(*_array(state, "tuning", (2,)).tolist())
    fit = Fit.empty(Retune.of(lessons, settings.max_landmarks, tuning), lessons)
    if isinstance(fit.regression, Nystrom):
        regression = replace(
            fit.regression,
            inverse=_array(state, "inverse", fit.regression.inverse.shape),
            solution=_array(state, "solution", fit.regression.solution.shape),
        )
        positive, judged = _array(state, "counts", (2, labels))
        partial = _array(state, "partial", (2, labels))
        counts = Counts(positive, judged, partial)
        fit = replace(fit, length=len(lessons), regression=regression, counts=counts)
    if "remainder" in state:
        shape = (fit.retune.landmarks.rows.sparse.shape[1], labels)
        fit = replace(fit, ridge=_array(state, "remainder", shape).astype(np.float32))
    if len(fit.prior):
        fit = replace(fit, prior=_array(state, "prior", fit.prior.shape))
    calibration = Calibration(
        _array(state, "thresholds", (labels,)),
        _array(state, "calibration", state["calibration"].shape[:1]),
    )
    then = lessons.first(last_calibration(lessons, fit.retune.start))
    batch, given, _ = fit.calibration_sample(then)
    keywords, _ = Keywords.fit(batch.rows.sparse, given)
    fit = fit.advanced(lessons).with_examples(lessons)
    return replace(fit, calibration=calibration, keywords=keywords)


def _identity(length: int, labels: int, settings: _FitSettings) -> Floats:
    favour = list(THRESHOLDS).index(settings.favour)
    numbers = [_LAYOUT, length, labels, settings.max_landmarks, favour, settings.seed % 2**53]
    return np.array(numbers, dtype=np.float64)


def _array(state: State, name: str, shape: tuple[int, ...]) -> Floats:
    array = np.array(state[name], dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"the saved kernel model's {name} is not a finite array of shape {shape}")
    return array


class KernelModel(PosteriorModel):
    """The default model: Gaussian-process regression on the labels, with one kernel for them all.

    Args:
        landmarks: The model is exact up to this many answers. Beyond them, it keeps at most
            this many rows, so that its size and its cost for each row stay the same.
        favour: Whether the thresholds aim at the best "micro" or the best "macro" F1.

    >>> from askwise.models import Features, Lessons
    >>> lessons = Lessons.of(Features.of([[0], [1], [8], [9]]), [[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> model = KernelModel().learn(lessons)
    >>> model.predict(Features.of([[9]])).decisions.tolist()
    [[False, True]]
    """

    def __init__(self, landmarks: int = 768, favour: str = "micro") -> None:
        self.landmarks = whole_number("landmarks", landmarks, 8, 8192)
        self.favour = one_of("favour", favour, THRESHOLDS)
        self._fit: Fit | None = None
        self._seed = 0

    def learn(self, lessons: Lessons) -> Self:
        start, fit = last_retune(lessons, self.landmarks), self._fit
        if fit is not None and fit.retune.meaning == lessons.meaning:
            lessons = replace(lessons, meaning=fit.retune.meaning)  # it has the labels' vectors
        calibrated_to = 0 if fit is None else fit.length
        if fit is None or fit.retune.start != start or not self._continues(fit, lessons):
            retune, fit = Retune.of(lessons, self.landmarks), None
        else:
            retune = fit.retune
        # Only the residual ridge falls behind, as it cannot be updated.
        refit = last_refit(lessons, start) if retune.needs_residual_ridge() else start
        if fit is None or fit.length < refit:
            fit, calibrated_to = Fit.of(retune, lessons.first(refit)), 0
        then = lessons.first(last_calibration(lessons, start))
        if calibrated_to < len(then):
            fit = fit.advanced(then)  # step by step, so that each frees the fit before it
            fit = fit.calibrated(then, self.favour)
        fit = fit.advanced(lessons)
        return self._successor(fit.with_examples(lessons).ready(), lessons)

    def for_predicting(self) -> Self:
        """A far smaller copy, which can do nothing but predict."""
        slim = copy(self)
        slim._fit = self.learned().for_predicting()
        return slim

    def predict(self, features: Features) -> Prediction:
        return self.learned().predict(features)

    def left_out(self, lessons: Lessons) -> Floats:
        """Leave-one-out probabilities for the labelled set of the log that was learned."""
        return self.learned().leave_one_out(lessons)

    def neglect(self) -> Floats:
        return self.learned().counts.neglect()

    def thresholds(self) -> Floats:
        return self.learned().calibration.thresholds

    def covariance(self, features: Features, awaited: Features) -> Covariance:
        fit, both = self.learned(), Features.concat([awaited, features])
        both = fit.retune.meaning.with_vectors(both) if fit.retune.meaning else both
        answered = fit.counts.judged.any()  # if not, these rows have to give the scale
        scaled = (fit.retune.scaler if answered else first_scaler(both)).transform(both)
        if answered:
            everything = fit.regression.landmarks.rows.followed_by(scaled)
            return posterior_covariance(everything, len(features), fit.retune.tuning)
        tuning = Tuning.usual(squared_distances(scaled, scaled))
        return posterior_covariance(scaled, len(features), tuning)

    def state(self) -> State | None:
        return None if self._fit is None else _state_of(self._fit, self._settings(self._seed))

    def restore(self, state: State, lessons: Lessons) -> Self:
        return self._successor(_fit_from(state, lessons, self._settings(lessons.seed)), lessons)

    def _settings(self, seed: int) -> _FitSettings:
        return _FitSettings(self.landmarks, self.favour, seed)

    def _continues(self, fit: Fit, lessons: Lessons) -> bool:
        same_labels = len(fit.counts.judged) == lessons.label_count
        same_labels = same_labels and fit.retune.meaning == lessons.meaning
        return same_labels and self._seed == lessons.seed and fit.length <= len(lessons)

    def _successor(self, fit: Fit, lessons: Lessons) -> Self:
        successor = copy(self)
        successor._fit, successor._seed = fit, lessons.seed
        return successor

    def learned(self) -> Fit:
        if self._fit is None:
            raise ValueError("the model does not know its labels yet: use what learn() returns")
        return self._fit
