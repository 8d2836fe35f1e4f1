"""Weighted estimates of shares, with 90% intervals."""

from typing import TypeAlias

import numpy as np
from scipy.special import stdtrit

from askwise.models.features import Floats
from askwise.service.core.prediction.wilson import wilson_bounds

CONFIDENCE = 0.9

Estimate: TypeAlias = dict[str, float]  # `estimate`, `low` and `high`


def mean_ratio(parts: Floats, wholes: Floats, weights: Floats) -> Estimate:
    """The mean over columns of the weighted sum of `parts` over that of `wholes`.

    A row is one instance. The jackknife leaves out whole rows, as an instance's labels err
    together. Its variance sets the size of the sample for Wilson's interval, which stays
    within 0 and 1 and keeps a width where every row agrees.
    """
    weights = weights.reshape(-1, 1)
    parts, wholes = (each.reshape(len(weights), -1) * weights for each in (parts, wholes))
    part, whole = parts.sum(axis=0), wholes.sum(axis=0)
    share = float(np.mean(part / whole))
    rest = whole - wholes
    left_out = np.divide(part - parts, rest, out=np.zeros_like(rest), where=rest > 0).mean(axis=1)
    variance = (len(weights) - 1) * float(left_out.var())
    counted = weights[wholes.any(axis=1)]
    effective = float(counted.sum() ** 2 / np.square(counted).sum())  # Kish's size of the sample
    size = share * (1 - share) / variance if variance > 1e-12 and 0 < share < 1 else effective
    return estimate_of(share, size, stdtrit(max(effective - 1, 1), (1 + CONFIDENCE) / 2))


def estimate_of(share: float, size: float, quantile: float) -> Estimate:
    low, high = map(float, wilson_bounds(share * size, size, quantile))
    ends = {"estimate": share, "low": low, "high": high}
    return {name: round(min(max(0.0, value), 1.0), 6) for name, value in ends.items()}
