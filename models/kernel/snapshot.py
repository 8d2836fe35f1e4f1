"""A fit as plain arrays. What is cheap to work out again from the log is not saved."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askwise.models.base import State
from askwise.models.features import Floats
from askwise.models.kernel.calibration import Calibration
from askwise.models.kernel.fit import Fit
from askwise.models.kernel.keywords import Keywords
from askwise.models.kernel.milestones import last_calibration
from askwise.models.kernel.rates import Counts
from askwise.models.kernel.regression import Nystrom
from askwise.models.kernel.retune import Retune
from askwise.models.kernel.thresholds import THRESHOLDS
from askwise.models.kernel.tuning import Tuning
from askwise.models.lessons import Lessons

_LAYOUT = 3  # raise it whenever the same log would give another fit


class FitSettings(NamedTuple):
    max_landmarks: int
    favour: str
    seed: int


def dump(fit: Fit, settings: FitSettings) -> State:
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


def load(state: State, lessons: Lessons, settings: FitSettings) -> Fit:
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


def _identity(length: int, labels: int, settings: FitSettings) -> Floats:
    favour = list(THRESHOLDS).index(settings.favour)
    numbers = [_LAYOUT, length, labels, settings.max_landmarks, favour, settings.seed % 2**53]
    return np.array(numbers, dtype=np.float64)


def _array(state: State, name: str, shape: tuple[int, ...]) -> Floats:
    array = np.array(state[name], dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"the saved kernel model's {name} is not a finite array of shape {shape}")
    return array
