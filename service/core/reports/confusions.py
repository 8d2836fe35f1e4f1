"""Where each row has a single label: which labels the model takes for which."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from askwise.models.features import Bools, Floats

_MOST = 10


class Confusion(TypedDict):
    true: str
    predicted: str
    rows: int  # in which it was seen
    share: float  # of all confusions, by the rows' weights


def confusions(
    predicted: Bools, truth: Bools, names: Sequence[str], weights: Floats
) -> list[Confusion]:
    """The commonest first. `weights` says how many rows each of these stands for."""
    has_one = (predicted.sum(axis=1) == 1) & (truth.sum(axis=1) == 1)
    rows, totals = Counter[tuple[str, str]](), dict[tuple[str, str], float]()
    for row in np.flatnonzero(has_one & (predicted != truth).any(axis=1) & (weights > 0)):
        pair = names[truth[row].argmax()], names[predicted[row].argmax()]
        rows[pair] += 1
        totals[pair] = totals.get(pair, 0.0) + float(weights[row])
    whole = sum(totals.values())
    return [
        Confusion(true=true, predicted=given, rows=rows[true, given], share=round(total / whole, 4))
        for (true, given), total in sorted(totals.items(), key=lambda x: (-x[1], x[0]))[:_MOST]
    ]
