"""Each instance's chance of going to the oracle, such that the agreement is just kept.

An instance is asked for if its risk is above a threshold. Below it, the chance of a check is the
one that buys the most certainty for its cost. The threshold is the one at which the errors of a
stream like the recent one use up the allowance evenly, since a steady threshold asks the least.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from scipy.special import expit, logit

from askwise.models.features import Floats, Ints
from askwise.service.core.reports.agreement import Agreement, Case

# These were chosen on the streams of benchmarks/cascade.py.
LEAST_CHANCE = 0.02  # or a change among the surest instances would go unseen
_MARGIN = 2.4  # standard deviations of the errors; as the threshold lags, about 2 are held back
_CHECKING = 1.5  # how much a check is worth, against the margin that it frees
_HORIZON, _SHORTEST = 0.25, 200  # a debt or a surplus is spread over this part of the past
_MEMORY = 400  # answers, after which one counts 1/e as much for the calibration
_SAMPLE = 300  # of the latest queries, which stand for the stream
_THRESHOLDS = expit(np.linspace(-9, 2.2, 56))
_TRUST = np.array([0.0, 1.0, 0.0, 0.0])  # the calibration that takes the model at its word
_PRIOR, _STEPS = 2.0, 8


def risks_and_chances(
    agreement: Agreement, target: float, doubts: Floats, labels: Ints
) -> tuple[Floats, Floats]:
    """For rows with the model's own chances of an error, and so many predicted labels."""
    answered = (case for case in agreement.latest() if case.trained and case.wrong is not None)
    calibration = _calibration(list(islice(answered, 3 * _MEMORY)))
    risks = expit(_features(doubts, labels) @ calibration)

    recent = list(islice((case for case in agreement.latest() if case.trained), _SAMPLE))
    features, drawn_at = _columns(recent)
    stream = np.concatenate([expit(features @ calibration), risks])
    weights = np.concatenate([_fading(len(recent)) / drawn_at, np.ones(len(risks))])

    final, _, estimate, deviation = agreement.errors()
    surplus = (1 - target) * final - estimate - _MARGIN * deviation
    rate = 1 - target + surplus / max(_SHORTEST, _HORIZON * final)
    let_through = (1 - _chances(stream, _THRESHOLDS[:, None], deviation)) * stream
    steady = _highest(let_through @ weights, rate * weights.sum())
    # One pool that is unlike the stream may not spend much of the margin.
    most = (1 - target) * len(risks) + max(surplus, 0) + deviation / 2
    safe = _highest(let_through[:, len(recent) :].sum(axis=1), most)
    return risks, _chances(risks, min(steady, safe), deviation)


def _highest(errors: Floats, allowed: float) -> float:
    """The threshold that allows so many errors, given those at each of the thresholds."""
    return float(np.interp(allowed, errors + 1e-9 * _THRESHOLDS, _THRESHOLDS))


def _chances(risks: Floats, threshold: Floats | float, deviation: float) -> Floats:
    """A check also mends its own instance, so near the threshold it costs next to nothing."""
    cost = np.maximum(threshold - risks, 1e-12)
    best = np.sqrt(_CHECKING * risks * (1 - risks) / (cost * (deviation + 3)))
    return np.where(risks < threshold, best.clip(LEAST_CHANCE, 1), 1.0)


def _calibration(cases: Sequence[Case]) -> Floats:
    """Logistic regression by Newton's method. The cases are newest first."""
    features, drawn_at = _columns(cases)
    wrong, fading = np.array([case.wrong for case in cases], float), _fading(len(cases))
    # Full weights would fit the unasked instances best, but leave a few checks to decide it.
    weights = fading / np.sqrt(drawn_at)
    weights *= fading.sum() / max(weights.sum(), 1e-9)
    fit = _TRUST
    for _ in range(_STEPS):
        risks = expit(features @ fit)
        slope = features.T @ (weights * (wrong - risks)) - _PRIOR * (fit - _TRUST)
        curve = (features.T * (weights * risks * (1 - risks))) @ features + _PRIOR * np.eye(4)
        step = np.linalg.solve(curve, slope)
        fit = fit + step / max(1, np.abs(step).max())
    return fit


def _features(doubts: Floats, labels: Ints) -> Floats:
    """A model that takes labels as independent misjudges an empty set, and a large one."""
    odds = logit(doubts.clip(1e-4, 1 - 1e-4))
    return np.column_stack([np.ones(len(odds)), odds, labels == 0, np.log(labels.clip(1))])


def _columns(cases: Sequence[Case]) -> tuple[Floats, Floats]:
    """Their features, and the chances with which they were asked for."""
    table = np.array([(c.draw.doubt, c.labels, c.draw.chance) for c in cases]).reshape(-1, 3)
    return _features(table[:, 0], table[:, 1]), table[:, 2]


def _fading(count: int) -> Floats:
    return np.exp(-np.arange(count) / _MEMORY)
