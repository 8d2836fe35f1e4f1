"""What the adapters share: their classifiers' inputs, and learning in one pass."""

from abc import abstractmethod
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from askwise.models.base import Model
from askwise.models.features import VECTOR, Features, Floats, Ints, Matrix
from askwise.models.features.scaling import Scaled, Scaler
from askwise.models.lessons import Lessons, read
from askwise.models.refitting import stretch


@dataclass(frozen=True)
class Inputs:
    """Numbers at unit variance and sparse columns at unit length; or, with no scaler, as given."""

    scaler: Scaler | None

    @staticmethod
    def fit(features: Features, scale: bool, spare: int = 0) -> "Inputs":
        return Inputs(Scaler.fit(features, spare) if scale else None)

    def matrix(self, features: Features) -> Matrix:
        if self.scaler is None:
            if set(features.blocks) != {VECTOR}:
                raise ValueError("scale=False takes only positional features, with no text")
            return features.blocks[VECTOR]
        rows = self.scaler.transform(features)
        dense = rows.dense * np.sqrt(rows.dense.shape[1], dtype=np.float64)
        return Scaled(dense, rows.sparse.astype(np.float64)).matrix()


_RESCALE_GROWTH = 1.5
_SCALING_ROWS = 4096
_READ_AT_ONCE = 1024


class OnePassModel(Model):
    """The pass starts again after a correction, and when the scales are due to be refitted."""

    block: ClassVar[int] = 1  # rows a training step; the cuts are fixed, however answers arrive
    spare: ClassVar[int] = 0  # columns for features that the scaler has not seen

    def __init__(self, scale: bool) -> None:
        self.scale = scale
        self._scaled_at: tuple[int, int, int] | None = None
        self._settled_rows: Ints = np.zeros(0, dtype=int)
        self._settled: Any = None  # the learner after the last whole block
        self.learner: Any = None
        self.inputs = Inputs(None)
        self.label_count = 0

    @abstractmethod
    def untrained(self, lessons: Lessons) -> Any: ...

    @abstractmethod
    def train(self, learner: Any, X: Matrix, targets: Floats) -> None: ...

    def learn(self, lessons: Lessons) -> Self:
        start, rows = stretch(len(lessons), _RESCALE_GROWTH).start, lessons.current()
        scaled_at, done = (start, lessons.label_count, lessons.seed), len(self._settled_rows)
        successor = copy(self)
        if scaled_at == self._scaled_at and np.array_equal(rows[:done], self._settled_rows):
            learner = deepcopy(self._settled)
        else:
            features, _ = read(lessons, lessons.first(start).current()[-_SCALING_ROWS:])
            successor.inputs = Inputs.fit(features, self.scale, self.spare)
            learner, done = self.untrained(lessons), 0
        whole = len(rows) - len(rows) % self.block
        successor._pass(learner, lessons, rows[done:whole])
        successor._scaled_at, successor.label_count = scaled_at, lessons.label_count
        successor._settled, successor._settled_rows = learner, rows[:whole]
        successor.learner = learner if whole == len(rows) else deepcopy(learner)
        successor._pass(successor.learner, lessons, rows[whole:])
        return successor

    def _pass(self, learner: Any, lessons: Lessons, rows: Ints) -> None:
        for first in range(0, len(rows), _READ_AT_ONCE):
            some = rows[first : first + _READ_AT_ONCE]
            X, targets = self.inputs.matrix(lessons.features(some)), lessons.targets(some)
            step = self.block if self.block > 1 else len(some)
            for at in range(0, len(some), step):
                self.train(learner, X[at : at + step], targets[at : at + step])
