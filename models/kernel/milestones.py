"""When the kernel model re-tunes, refits and recalibrates, and on which answers.

The same log gives the same positions and the same samples.
"""

from itertools import count, pairwise
from math import ceil

import numpy as np

from askwise.models.features import Ints
from askwise.models.lessons import Lessons
from askwise.models.refitting import stretch

_REFIT_GROWTH, _RECALIBRATE_GROWTH = 1.2, 1.02
_FRESH_GROWTH = 1.5  # of the answers since a label changed, until they are half of the log
# In a longer log, the tuning and the calibration cost the most and barely move.
_SETTLED = 800
_REFITS_A_RETUNE, _ANSWERS_A_CALIBRATION = 2, 500


def last_retune(lessons: Lessons, max_landmarks: int) -> int:
    """The last milestone, or the later position where the labelled set outgrew the landmarks."""
    start = _stretch(lessons, _REFITS_A_RETUNE).start
    if fresh := lessons.fresh_start():  # a label that starts again needs a young model's pace
        start = max(start, fresh + stretch(min(len(lessons) - fresh, fresh), _FRESH_GROWTH).start)
    then = lessons.first(start)
    fewest_then = np.count_nonzero(then.informative) - np.count_nonzero(then.replaces >= 0)
    if len(lessons) <= max_landmarks or fewest_then > max_landmarks:
        return start
    changes = lessons.informative.astype(int)
    corrections = np.flatnonzero(lessons.replaces >= 0)
    replaced, first = np.unique(lessons.replaces[corrections], return_index=True)
    changes[corrections[first]] -= lessons.informative[replaced]
    return start + int(np.argmax(changes.cumsum()[start - 1 :] > max_landmarks))


def last_refit(lessons: Lessons, retuned: int) -> int:
    """Where the residual ridge was last fitted, which a settled model does between re-tunes too."""
    return max(retuned, _stretch(lessons).start)


def last_calibration(lessons: Lessons, retuned: int) -> int:
    if not is_settled(lessons):
        return max(retuned, stretch(len(lessons), _RECALIBRATE_GROWTH).start)
    between = _stretch(lessons)
    gap = max(_ANSWERS_A_CALIBRATION, (_RECALIBRATE_GROWTH - 1) * between.start)
    step = ceil(len(between) / max(round(len(between) / gap), 1))
    return max(retuned, len(lessons) - (len(lessons) - between.start) % step)


def is_settled(lessons: Lessons) -> bool:
    return len(lessons) >= _SETTLED


def _stretch(lessons: Lessons, every: int = 1) -> range:
    """From the last milestone to the next. A settled model keeps to one in `every`."""
    if not is_settled(lessons):
        return stretch(len(lessons), _REFIT_GROWTH)
    milestones = (round(_SETTLED * _REFIT_GROWTH**step) for step in count(0, every))
    return next(range(*ends) for ends in pairwise(milestones) if ends[1] > len(lessons))


_CALIBRATION_ROWS, _CALIBRATION_CELLS = 2048, 200_000
_RIDGE_ROWS, _RIDGE_CELLS = 65_536, 50_000_000
_PLENTY = 8  # times the calibration's rows: from there on, the residual ridge can spare them


def sample(lessons: Lessons, count: int, without: Ints | None = None) -> Ints:
    """At most `count` rows of the labelled set, in order."""
    rows = lessons.current()
    if without is not None:
        rows = np.setdiff1d(rows, without, assume_unique=True)
    if len(rows) <= count:
        return rows
    rng = np.random.default_rng([lessons.seed, len(lessons)])
    old, fresh = np.split(rows, [np.searchsorted(rows, lessons.fresh_start())])
    wanted = min(len(fresh), count // 2)
    if wanted * len(rows) > count * len(fresh):  # too few would judge a label that started again
        parts = [(old, count - wanted), (fresh, wanted)]
        return np.sort(np.concatenate([rng.choice(*part, replace=False) for part in parts]))
    return np.sort(rng.choice(rows, count, replace=False))


def evenly(count: int, most: int) -> Ints:
    """At most `most` of `count` places, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def has_plenty(lessons: Lessons) -> bool:
    return len(lessons.current()) >= _PLENTY * _calibration_count(lessons)


def calibration_rows(lessons: Lessons, without: Ints | None = None) -> Ints:
    return sample(lessons, _calibration_count(lessons), without)


def ridge_rows(lessons: Lessons) -> Ints:
    """Where there are plenty, enough are left over to calibrate on."""
    spared = calibration_rows(lessons) if has_plenty(lessons) else None
    return sample(lessons, min(_RIDGE_ROWS, _RIDGE_CELLS // lessons.label_count), spared)


def _calibration_count(lessons: Lessons) -> int:
    return min(_CALIBRATION_ROWS, max(_CALIBRATION_CELLS // lessons.label_count, 64))
