"""The history of answers that a model is a function of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from askwise.models.features import Bools, Features, Floats, Ints
from askwise.models.features.label_priors import Meaning


@dataclass(frozen=True)
class Lessons:
    """An append-only log with one row for each time that an instance's labels changed.

    A correction is a new row that names the row it `replaces`. A row that judges no label only
    withdraws the earlier one. Rows are read on demand, so a long log costs nothing to pass around.

    Args:
        label_count: How many labels there are.
        seed: The stream's seed, from which a model takes all its randomness.
        replaces: For each row, the earlier row that it corrects, or -1.
        informative: For each row, whether it judges any label.
        features: Reads the features of the given rows.
        targets: Reads their labels, as rows x labels: 1, 0, or NaN where not judged.
        meaning: What the labels are called and what words mean.
        outdated: For the column of each label that changed its meaning, how many rows came before
            that. `targets` gives those rows NaN for it.

    >>> rows = Features.of([[0], [9], [0]])
    >>> lessons = Lessons.of(rows, [[1], [1], [0]], replaces=[-1, -1, 0])
    >>> lessons.current().tolist()
    [1, 2]
    """

    label_count: int
    seed: int
    replaces: Ints
    informative: Bools
    features: Callable[[Ints], Features]
    targets: Callable[[Ints], Floats]
    meaning: Meaning | None = None
    outdated: Mapping[int, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.replaces)

    def first(self, count: int) -> "Lessons":
        """The log as it stood at `count` rows."""
        return replace(self, replaces=self.replaces[:count], informative=self.informative[:count])

    def fresh_start(self) -> int:
        """The row from which a label was last learned afresh, or 0."""
        return max((row for row in self.outdated.values() if row < len(self)), default=0)

    def current(self) -> Ints:
        """The rows of the labelled set: those that judge a label and were not corrected since."""
        stands = self.informative.copy()
        stands[self.replaces[self.replaces >= 0]] = False
        return np.flatnonzero(stands)

    def changes_since(self, count: int) -> tuple[Ints, Ints]:
        """The rows that have left the labelled set since `first(count)`, and those that joined."""
        if (self.replaces[count:] < 0).all():  # the usual case needs no pass over the whole log
            return np.zeros(0, dtype=int), count + np.flatnonzero(self.informative[count:])
        before, now = self.first(count).current(), self.current()
        return np.setdiff1d(before, now, assume_unique=True), now[now >= count]

    @staticmethod
    def of(
        features: Features, targets: Floats, seed: int = 0, replaces: Ints | None = None
    ) -> "Lessons":
        """A log of rows that are already in memory."""
        targets = np.asarray(targets, dtype=np.float32)
        return Lessons(
            label_count=targets.shape[1],
            seed=seed,
            replaces=np.full(len(targets), -1) if replaces is None else np.asarray(replaces),
            informative=np.isfinite(targets).sum(axis=1) > 0,
            features=features.take,
            targets=targets.__getitem__,
        )


def read(lessons: Lessons, rows: Ints) -> tuple[Features, Floats]:
    """The features and targets of some rows, or of none, which the log itself cannot give."""
    if not len(rows):
        return Features(0, {}), np.zeros((0, lessons.label_count))
    return lessons.features(rows), lessons.targets(rows)
