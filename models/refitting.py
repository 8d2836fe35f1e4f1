"""Fixed positions in the log for a model's costly work, and models that are only refitted.

The positions depend on the log's length alone, so the batches in which it was read do not matter.
"""

from abc import abstractmethod
from copy import copy
from typing import Self

from askwise.models.base import Model
from askwise.models.features import Features, Floats
from askwise.models.lessons import Lessons, read


def stretch(position: int, growth: float) -> range:
    """From the last milestone at or before `position` up to the next one.

    Milestones start at 0, and each is `growth` times the one before, or else one more.
    """
    start = 0
    while True:
        stop = max(start + 1, int(start * growth))
        if stop > position:
            return range(start, stop)
        start = stop


# Every answer counts at once up to 1,000, and after that within 0.2% more answers.
_GROWTH = 1.002


class RefittingModel(Model):
    _fitted_to: tuple[int, int, int] | None = None

    def learn(self, lessons: Lessons) -> Self:
        lessons = lessons.first(stretch(len(lessons), _GROWTH).start)
        fitted_to = (len(lessons), lessons.label_count, lessons.seed)
        if fitted_to == self._fitted_to:
            return self
        successor = copy(self)
        successor._fitted_to = fitted_to
        successor.fit(*read(lessons, lessons.current()), lessons)
        return successor

    @abstractmethod
    def fit(self, features: Features, targets: Floats, lessons: Lessons) -> None:
        """Replace this copy's attributes, and change none in place. There may be no rows."""
