"""Where to cut one label's probabilities to meet a precision or a recall, by its own answers."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from askwise.models.features import Floats
from askwise.service.core.prediction.wilson import wilson_bounds
from askwise.service.core.state.targets import Target

NEVER = 1.0  # no probability is above it
# In standard errors. Among many labels some have a lucky run of answers, so it takes more of them
# where the model's own probabilities do not expect the target to be met.
_MARGIN, _MARGIN_AGAINST_THE_MODEL = 0.75, 1.5
# Fixed, so that workers whose probabilities differ by rounding still choose the same one.
_CUTS = expit(np.linspace(-16, 16, 1280))


class Cut(NamedTuple):
    """A label's cut, with the precision and recall that it has on the answers."""

    above: float
    met: bool
    positives: int
    precision: float | None
    recall: float | None


def cut_for(target: Target, probabilities: Floats, truth: Floats, own: float) -> Cut:
    """Of the cuts that meet the target with a margin, the one that costs the other measure least.

    `probabilities` have not seen their own row, `truth` is NaN where the label was not judged, and
    `own` is the model's threshold. Where no cut meets a precision, nothing is predicted. Where none
    meets a recall, the cut comes as near as it can: under every positive so far.
    """
    positive, negative = probabilities[truth == 1], probabilities[truth == 0]
    met, above = True, target.level
    if target.needs_evidence:
        judged = probabilities[~np.isnan(truth)]
        hits, expected_hits = _sums_above(positive), _sums_above(judged, judged)
        aimed, other = _sums_above(judged), np.full(len(_CUTS), float(len(positive)))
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
            above = _CUTS[meets][meets.sum() // 2]
        elif target.measure == "recall":
            above = min(own, _CUTS[hits == len(positive)].max(initial=0))
        else:
            above = NEVER
    right, wrong = int((positive > above).sum()), int((negative > above).sum())
    precision = right / (right + wrong) if right + wrong else None
    recall = right / len(positive) if len(positive) else None
    return Cut(float(above), met, len(positive), precision, recall)


def _sums_above(probabilities: Floats, weights: Floats | None = None) -> Floats:
    """For each of the cuts, the count or the weight of the rows above it."""
    between = np.bincount(np.searchsorted(_CUTS, probabilities), weights, len(_CUTS) + 1)
    return np.asarray(between[:0:-1].cumsum(dtype=float)[::-1])
