"""A prediction-powered interval for micro-F1, which coverage.py holds against askwise's own.

The model's probabilities say what micro-F1 to expect of the audits, and of all instances. The
difference corrects the audits' figure, by the factor that leaves the least variance.
"""

import numpy as np
from scipy.special import stdtrit

from askwise.service.core.reports.quality import CONFIDENCE, estimate_of


def interval(audited, truth, weights, everything):
    """`audited` and `everything` are decisions and probabilities; `truth` is of the audits."""
    weights = weights / weights.sum()
    parts, wholes = _f1_terms(audited[0], truth)
    plain = weights @ parts / (weights @ wholes)

    def influence(decisions, labels):
        part, whole = _f1_terms(decisions, labels)
        return (part - plain * whole) / (weights @ wholes)

    real, expected, overall = (
        influence(audited[0], truth),
        influence(*audited),
        influence(*everything),
    )
    centred = expected - weights @ expected
    factor = np.clip(weights**2 @ (real * centred) / (weights**2 @ centred**2), 0, 1)
    share = np.clip(plain + factor * (overall.mean() - weights @ expected), 1e-6, 1 - 1e-6)
    effective = 1 / (weights @ weights)
    variance = weights**2 @ (real - factor * centred) ** 2 * effective / (effective - 2)
    quantile = stdtrit(effective - 2, (1 + CONFIDENCE) / 2)
    return estimate_of(share, share * (1 - share) / variance, quantile)


def _f1_terms(decisions, labels):
    return 2 * (decisions * labels).sum(axis=1), (decisions + labels).sum(axis=1)
