"""A countdown, for whatever is done now and then, tried again later or waited for a while."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self


class Timer:
    """A new one is not running, so what it guards is due at once."""

    def __init__(self, seconds: float = 0.0, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds, self._clock = seconds, clock
        self.stop()

    @property
    def left(self) -> float:
        began, length = self._run
        return max(0.0, length - abs(self._clock() - began))  # a given clock may step back

    @property
    def is_running(self) -> bool:
        return self.left > 0

    def start(self, seconds: float | None = None) -> Self:
        """Runs from now, for its usual time unless another is given."""
        self._run = self._clock(), self._seconds if seconds is None else seconds
        return self

    def stop(self) -> None:
        self._run = -math.inf, 0.0

    def is_due(self) -> bool:
        """Whether it has run out. If so, it starts again."""
        if due := not self.is_running:
            self.start()
        return due

    @contextmanager
    def resting_after(self, times: float) -> Iterator[None]:
        """Once the block has succeeded, runs for so many times as long as that took."""
        began = self._clock()
        yield
        self.start(times * (self._clock() - began))
