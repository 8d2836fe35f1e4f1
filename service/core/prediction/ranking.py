"""Labels in the order in which a prediction shows them: the most probable first."""

import numpy as np

from askwise.models.features import Bools, Floats, Ints


def ranked_where(chosen: Bools, probabilities: Floats) -> tuple[Ints, Ints]:
    """The chosen labels of one row after another, and the bounds between the rows."""
    rows, columns = np.nonzero(chosen)
    order = np.lexsort((-probabilities[rows, columns], rows))
    return columns[order], np.searchsorted(rows, np.arange(len(chosen) + 1))


def most_probable(probabilities: Floats, top: int) -> tuple[Ints, Floats]:
    """Each row's `top` labels, and their rounded probabilities."""
    best = np.argpartition(-probabilities, min(top, probabilities.shape[1] - 1), axis=1)[:, :top]
    order = np.argsort(-np.take_along_axis(probabilities, best, axis=1), axis=1, kind="stable")
    best = np.take_along_axis(best, order, axis=1)
    return best, np.take_along_axis(probabilities, best, axis=1).astype(float).round(5)
