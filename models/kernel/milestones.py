"""The positions in the log at which the kernel model re-tunes, refits and recalibrates."""

from itertools import count, pairwise
from math import ceil

import numpy as np

from askwise.models.lessons import Lessons
from askwise.models.schedule import stretch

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
