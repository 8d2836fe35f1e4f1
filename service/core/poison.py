"""Poison examples: the answer on which training raises, and rows that a model refuses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from askwise.models.base import Prediction
from askwise.models.features import Features, Ints
from askwise.models.lessons import Lessons

# Whether training raises on a log, of which that many leading rows are the stream's own.
Raises: TypeAlias = Callable[[Lessons, int], bool]

_COPIES = 24  # of an answer: enough for any model that only wants more of its kind
_ROWS_TRIED = 32  # before a model is taken to refuse everything
_CAUSE_LENGTH = 300


def cause_of(error: BaseException) -> str:
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:_CAUSE_LENGTH]
    return cause.encode(errors="backslashreplace").decode()


def learnable_length(raises: Raises, lessons: Lessons, known: int) -> int:
    """A length that the model learns, while it raises on one row more. It learned `known` rows."""
    return _last_good(lambda count: raises(lessons.first(count), count), known, len(lessons))


def guilty_row(raises: Raises, lessons: Lessons, learnable: int) -> int | None:
    """The row to blame for a failure at `learnable + 1` rows, if it is not the model's own.

    A row is blamed only if training succeeds with another in its place. So a model that is broken,
    or that wants more answers than there are, does not have good ones set aside.
    """
    failing, last = lessons.first(learnable + 1), learnable
    others = np.setdiff1d(lessons.current(), [last])
    stand_ins = dict.fromkeys(
        others[[0, len(others) // 2, -1]].tolist() if len(others) else list[int]()
    )
    own = np.arange(len(failing))

    def raises_with(stand_in: int, kept: int, targets: Ints = own) -> bool:
        features = np.where(own < kept, own, stand_in)
        return raises(_rearranged(failing, features, targets), kept)

    if failing.informative[last] and not all(raises_with(each, last) for each in stand_ins):
        return last
    for stand_in in stand_ins:  # a model may put up with a bad row until it has more to go on
        if not raises_with(stand_in, 0):
            return _last_good(partial(raises_with, stand_in), 0, len(failing))
    if not failing.informative[last]:
        return None
    if all(raises_with(each, last, np.append(own[:-1], each)) for each in stand_ins):
        return None
    repeated = np.append(own, np.full(_COPIES, last))
    return last if raises(_rearranged(failing, repeated, repeated), len(failing)) else None


def _last_good(fails: Callable[[int], bool], good: int, bad: int) -> int:
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if fails(middle) else (middle, bad)
    return good


def _rearranged(lessons: Lessons, features: Ints, targets: Ints) -> Lessons:
    """Each row has the features of one row and the labels of another. Rows may be added."""
    added = (0, len(features) - len(lessons))
    return replace(
        lessons,
        replaces=np.pad(lessons.replaces, added, constant_values=-1),
        informative=np.pad(lessons.informative, added, constant_values=True),
        features=lambda rows: lessons.features(features[rows]),
        targets=lambda rows: lessons.targets(targets[rows]),
    )


def predict_around_refusals(
    predict: Callable[[Features], Prediction], features: Features, labels: int
) -> tuple[Prediction, dict[int, str]]:
    """Also each row that the model raised on, with the cause. Its probabilities are NaN.

    Raises what the model raised, if it seems to refuse every row.
    """
    shape, refused = (len(features), labels), dict[int, str]()

    def parts(rows: Ints) -> Iterator[tuple[Ints, Prediction]]:
        try:
            part = predict(features.take(rows))
        except Exception as error:
            if len(rows) == 1:
                refused[int(rows[0])] = cause_of(error)
                return
        else:
            yield rows, part
            return
        for half in np.array_split(rows, 2):
            yield from parts(half)

    try:
        return predict(features), {}
    except Exception:
        spread = np.random.default_rng(0).permutation(len(features))[:_ROWS_TRIED]
        if not any(list(parts(row)) for row in spread[:, None]):
            raise
    whole, unsure = Prediction(np.full(shape, np.nan), np.zeros(shape, bool)), np.ones(shape, bool)
    for rows, part in parts(np.arange(len(features))):
        whole.probabilities[rows], whole.decisions[rows] = part.probabilities, part.decisions
        if part.unsure is not None:
            unsure[rows], whole = part.unsure, replace(whole, unsure=unsure)
    return whole, dict(sorted(refused.items()))
