"""The threshold at which a label meets a precision or a recall, by its own answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from askwise.models.base import Model
from askwise.models.features import Floats
from askwise.models.kernel import KernelModel
from askwise.models.lessons import Lessons
from askwise.service.core.state.settings import Target

NEVER = 1.0  # no probability is above it
# In standard errors. Among many labels some have a lucky run of answers, so it takes more of them
# where the model's own probabilities do not expect the target to be met.
_MARGIN, _MARGIN_AGAINST_THE_MODEL = 0.75, 1.5
# Fixed, so that workers whose probabilities differ by rounding still choose the same one.
_GRID = expit(np.linspace(-16, 16, 1280))


@dataclass(frozen=True)
class Evidence:
    """The answers, and what the model says of each without having seen it."""

    calibration: object  # the model's, which it replaces whenever the evidence changes
    probabilities: Floats  # answers x labels
    truth: Floats  # answers x labels, NaN where not judged
    single_label: bool

    @staticmethod
    def of(
        model: Model, lessons: Lessons, single_label: bool, earlier: "Evidence | None"
    ) -> "Evidence | None":
        """As of the model's last calibration, so the same whatever the batching of the answers."""
        if not isinstance(model, KernelModel):
            return None
        calibration = model.learned().calibration
        if earlier and earlier.calibration is calibration and earlier.single_label == single_label:
            return earlier
        own, truth = model.learned().calibration_results(lessons)
        return Evidence(calibration, normalised(own) if single_label else own, truth, single_label)


def normalised(probabilities: Floats) -> Floats:
    """Each row sums to 1. What the model refused stays NaN."""
    shares = probabilities.clip(0, 1).astype(float) + 1e-30
    totals = np.nansum(shares, axis=1, keepdims=True)
    return np.asarray(shares / totals, np.result_type(probabilities, np.float32))


class Threshold(NamedTuple):
    """A label's threshold, with the precision and recall that it has on the answers."""

    above: float
    met: bool
    positives: int
    precision: float | None
    recall: float | None


def threshold_for(target: Target, probabilities: Floats, truth: Floats, own: float) -> Threshold:
    """Of the thresholds that meet the target with a margin, the best for the other measure.

    `probabilities` have not seen their own row, `truth` is NaN where the label was not judged, and
    `own` is the model's threshold. Where none meets a precision, nothing is predicted. Where none
    meets a recall, the threshold comes as near as it can: under every positive so far.
    """
    positive, negative = probabilities[truth == 1], probabilities[truth == 0]
    met, above = True, target.level
    if target.needs_evidence:
        judged = probabilities[~np.isnan(truth)]
        hits, expected_hits = _sums_above(positive), _sums_above(judged, judged)
        aimed, other = _sums_above(judged), np.full(len(_GRID), float(len(positive)))
        expected_trials = aimed
        if target.measure == "recall":
            aimed, other, expected_trials = other, aimed, judged.sum()
        expected = expected_hits >= target.level * expected_trials
        margins = np.where(expected, _MARGIN, _MARGIN_AGAINST_THE_MODEL)
        meets = wilson_bounds(hits, aimed, margins)[0] >= target.level
        if met := bool(meets.any()):
            for trials in (other, aimed):
                rates = hits / np.maximum(trials, 1)
                meets &= rates == rates[meets].max()
            above = _GRID[meets][meets.sum() // 2]
        elif target.measure == "recall":
            above = min(own, _GRID[hits == len(positive)].max(initial=0))
        else:
            above = NEVER
    right, wrong = int((positive > above).sum()), int((negative > above).sum())
    precision = right / (right + wrong) if right + wrong else None
    recall = right / len(positive) if len(positive) else None
    return Threshold(float(above), met, len(positive), precision, recall)


def _sums_above(probabilities: Floats, weights: Floats | None = None) -> Floats:
    """For each of the thresholds, the count or the weight of the rows above it."""
    between = np.bincount(np.searchsorted(_GRID, probabilities), weights, len(_GRID) + 1)
    return np.asarray(between[:0:-1].cumsum(dtype=float)[::-1])


def wilson_bounds(
    hits: Floats | float, trials: Floats | float, z: Floats | float
) -> tuple[Floats, Floats]:
    """Wilson's interval for a share, which does not trust a few successes in a row."""
    spread = z * np.sqrt(hits * (trials - hits) / np.maximum(trials, 1e-12) + z**2 / 4)
    centre, whole = hits + z**2 / 2, trials + z**2
    return np.asarray((centre - spread) / whole), np.asarray((centre + spread) / whole)
