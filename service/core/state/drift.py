"""Noticing that a whole stream has changed its meaning.

That shows in the errors of the queries' predictions. Those also rise when the queries get harder,
but then the probabilities that the queries recorded foresee it.
"""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from askwise.service.core.state.config import MODEL_SETTINGS, STRATEGY_SETTINGS, StreamConfig

# These decide what a journal's model learns: changing one calls for a new MODEL_LAYOUT.
CHECK_EVERY = 16
_SPANS = (256, 1024)  # of the latest errors; in the long one, early learning can hide a rise
_FEWEST_BEFORE = 48
_FEWEST_AFTER = 64
_SMALLEST_RISE = 0.15
_MOST_FORESEEN = 0.5  # of a rise; not all of it, since a young model is too sure of itself
_DELTA = 0.05
# Another value of one of these moves the error though the stream stays the same.
_SETUP = {*MODEL_SETTINGS, *STRATEGY_SETTINGS, "window", "decide"}


class Miss(NamedTuple):
    """How wrong a query's prediction was, by its first answer."""

    row: int  # of the log of answers
    time: int
    revision: int
    model_version: int
    error: float  # from 0 to 1


class Change(NamedTuple):
    row: int  # the first of the log of answers that follows the change
    found_at: int  # the length of the log when it was found
    time: int  # of the answer that settled it
    error_before: float
    error_after: float


class DriftWatch:
    """A function of the errors and their order, so all workers find the same changes."""

    def __init__(self) -> None:
        self.changes: list[Change] = []
        self.watched = 0  # rows of the log of answers
        self._setups: dict[int, int] = {}  # for each revision, the one that began its setup
        self._latest: tuple[object, int] = (None, 0)
        self._watched_setup = 0
        self.rows: list[int] = []  # of the errors that are compared
        self._errors: list[float] = []

    def notes(self) -> list[Any]:
        """What `resume` needs to go on from here, in place of watching all errors again."""
        return [self.watched, self._watched_setup, [*self.changes], [*self.rows], [*self._errors]]

    def resume(self, notes: list[Any]) -> None:
        self.watched, self._watched_setup, changes, rows, errors = notes
        self.changes = [Change(*change) for change in changes]
        self.rows, self._errors = list(rows), list(errors)

    def configure(self, revision: int, config: StreamConfig, labels: frozenset[int]) -> None:
        setup = (labels, config.model_dump(include=_SETUP))
        if setup != self._latest[0]:
            self._latest = (setup, revision)
        self._setups[revision] = self._latest[1]

    def is_present_setup(self, revision: int) -> bool:
        """Whether the errors of that revision's queries can be compared with today's."""
        return self._setups[revision] == self._latest[1]

    def take(self, miss: Miss) -> bool:
        """Whether a check is due. Late answers tell of a model that is gone, and are ignored."""
        setup = self._setups[miss.revision]
        oldest_model = self.changes[-1].found_at if self.changes else 1
        if setup < self._watched_setup or miss.model_version < oldest_model:
            return False
        if setup > self._watched_setup:
            self._watched_setup = setup
            self.start_afresh()
        self.rows.append(miss.row)
        self._errors.append(miss.error)
        if is_due := len(self._errors) % CHECK_EVERY == 0:
            del self.rows[: -max(_SPANS)], self._errors[: -max(_SPANS)]
        return is_due

    def rise(self, latest: Miss, foreseen: Callable[[], list[float]]) -> Change | None:
        """`foreseen` gives the error that the model expected for each of `rows`."""
        kept = np.array(self._errors)
        for span in _SPANS:
            errors = kept[-span:]
            if (cut := _lasting_rise(errors)) is None:
                continue
            harder = rise_at(foreseen()[-span:], cut)
            if harder < _MOST_FORESEEN * rise_at(errors.tolist(), cut) and _adwin_rings(
                errors, cut
            ):
                return self._change(errors, cut, latest)
        return None

    def change_near(self, row: int, latest: Miss) -> Change:
        """Labels place a change only to within a block. The errors place it more exactly."""
        errors, around = np.array(self._errors), self.rows.index(row)
        cuts = np.arange(around - CHECK_EVERY, around + CHECK_EVERY + 1)
        return self._change(errors, _clearest(errors, cuts), latest)

    def _change(self, errors: NDArray[np.float64], cut: int, latest: Miss) -> Change:
        means = float(errors[:cut].mean()), float(errors[cut:].mean())
        return Change(self.rows[cut - len(errors)], latest.row + 1, latest.time, *means)

    def record(self, change: Change) -> None:
        self.changes.append(change)
        self.start_afresh()

    def start_afresh(self) -> None:
        self.rows, self._errors = [], []


def rise_at(values: Sequence[float], cut: int) -> float:
    return fmean(values[cut:]) - fmean(values[:cut])


def _lasting_rise(errors: NDArray[np.float64]) -> int | None:
    """How many errors precede the clearest rise, if it is large and has not passed."""
    count = len(errors)
    if count < _FEWEST_BEFORE + _FEWEST_AFTER:
        return None
    cut = _clearest(errors, np.arange(_FEWEST_BEFORE, count))
    if count - cut < _FEWEST_AFTER:
        return None
    raised, after = errors.cumsum()[cut - 1] / cut + _SMALLEST_RISE, errors[cut:]
    return cut if after.mean() >= raised and after[len(after) // 2 :].mean() >= raised else None


def _clearest(errors: NDArray[np.float64], cuts: NDArray[np.int64]) -> int:
    sums, count = errors.cumsum(), len(errors)
    shortfalls = cuts * (sums[-1] / count) - sums[cuts - 1]
    return int(cuts[np.argmax(shortfalls / np.sqrt(cuts * (count - cuts)))])


def _adwin_rings(errors: NDArray[np.float64], cut: int) -> bool:
    """Whether the rise is more than chance. Asked last, as River takes seconds to import."""
    from river.drift import ADWIN

    adwin = ADWIN(delta=_DELTA, clock=4)
    for count, error in enumerate(errors.tolist(), 1):
        mean = adwin.estimation
        adwin.update(error)
        if adwin.drift_detected and count > cut and adwin.estimation > mean:  # falls ring too
            return True
    return False
