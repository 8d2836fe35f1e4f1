"""Noticing that one label has changed its meaning.

That shows in the slope of its answers (1 or 0) on the probabilities that their queries recorded.
The slope is about 1 while the model knows the label, 0 if the two are unrelated, and negative if
they are opposed. Unlike the label's error, it stays put when the label merely becomes commoner or
the strategy picks harder instances.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import sqrt
from statistics import pvariance
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from askwise.service.core.state.drift import CHECK_EVERY, Change, Miss, rise_at
from askwise.service.core.state.entries import Asked
from askwise.service.core.state.examples import Examples
from askwise.service.core.state.labels import LabelHistory
from askwise.service.core.state.votes import Judgement

# These decide what a journal's model learns: changing one calls for a new MODEL_LAYOUT.
LEAST_PROBABILITY = 0.1  # lower ones count as 0, so that saved files need not keep them
CLEAR_Z = 4.5  # high, because every label is tested again after every block
_FEWEST_BLOCKS = 4  # on either side of a change
_SMALLEST_FALL = 0.5
_LEAST_SPREAD = 1.0  # of the probabilities on either side, as a sum of squares
_NOISE = 0.25  # the most that the variance of a yes-or-no answer can be

# Along the last but one axis, for each label: the count of answers y, and the sums of y, p, pp, py.
Sums: TypeAlias = NDArray[np.float64]

QueryOf: TypeAlias = Callable[[str], Asked | None]

_LIKELY_Z = 3.0  # enough to name the label, once the stream's error shows that something changed


class LabelChange(NamedTuple):
    label: int
    row: int  # the first of the log of answers that follows the change
    found_at: int  # the length of the log when it was found
    time: int  # of the answer that settled it
    slope_before: float
    slope_after: float


class Fall(NamedTuple):
    column: int
    block: int  # the first that follows the fall
    slope_before: float
    slope_after: float


def block_sums(
    answers: Iterable[tuple[Mapping[int, float], Judgement]], columns: Mapping[int, int]
) -> Sums:
    """Of answers with their queries' probabilities. `columns` has each label's place in it."""
    count, y, p, pp, py = sums = [[0.0] * len(columns) for _ in range(5)]
    judged_sets: Counter[frozenset[int]] = Counter()
    for probabilities, (present, judged) in answers:
        judged_sets[judged] += 1
        for label in present & columns.keys():
            y[columns[label]] += 1
        for label, value in probabilities.items():
            if value >= LEAST_PROBABILITY and label in judged:
                column, value = columns[label], min(value, 1.0)
                p[column] += value
                pp[column] += value * value
                py[column] += value * (label in present)
    for judged, times in judged_sets.items():
        for label in judged & columns.keys():
            count[columns[label]] += times
    return np.array(sums)


def lasting_falls(blocks: Sequence[Sums], least_z: float = CLEAR_Z) -> list[Fall]:
    """Each label's clearest fall in slope, if it is large, more than chance and has not passed."""
    if len(blocks) < 2 * _FEWEST_BLOCKS:
        return []
    stacked = np.array(blocks)
    # Most of many labels are never likely, and need no more work.
    columns = np.flatnonzero(stacked[:, 3].sum(axis=0) >= 2 * _LEAST_SPREAD)
    running = stacked[:, :, columns].cumsum(axis=0)
    leading = running[_FEWEST_BLOCKS - 1 : -1]
    before, spread_before = _slopes(leading)
    after, spread_after = _slopes(running[-1] - leading)
    expected = np.minimum(before, 1)  # a young model is too cautious, and outgrows that
    z = (expected - after) / np.sqrt(_NOISE * (1 / spread_before + 1 / spread_after))
    z[np.minimum(spread_before, spread_after) <= _LEAST_SPREAD] = 0
    falls = []
    for at in np.flatnonzero(z.max(axis=0) >= least_z).tolist():
        best = int(z[:, at].argmax())
        block = _FEWEST_BLOCKS + best
        lately, _ = _slopes(running[-1] - running[(block + len(blocks)) // 2 - 1])
        is_low = max(after[best, at], lately[at]) <= expected[best, at] - _SMALLEST_FALL
        if is_low and len(blocks) - block >= _FEWEST_BLOCKS:
            slopes = float(before[best, at]), float(after[best, at])
            falls.append(Fall(int(columns[at]), block, *slopes))
    return falls


def _slopes(sums: Sums) -> tuple[Sums, Sums]:
    """By least squares, and the spreads of the probabilities that they rest on."""
    count, y, p, pp, py = np.moveaxis(sums, -2, 0)
    mean = p / np.maximum(count, 1)
    spread = np.maximum(pp - mean * p, 1e-9)
    return (py - mean * y) / spread, spread


class LabelWatch:
    """`rows` are those of `DriftWatch.rows`: whole blocks of first answers, under one setup."""

    def __init__(self, examples: Examples, labels: LabelHistory) -> None:
        self.changes: list[LabelChange] = []
        self.revisions: set[int] = set()  # those in which it was on
        self._examples, self._labels = examples, labels
        self._blocks: dict[int, Sums] = {}  # a cache, by each block's first row

    def check(self, rows: Sequence[int], miss: Miss, query_of: QueryOf) -> None:
        self._record(lasting_falls(self._sums(rows, miss, query_of)), rows, miss)

    def explains(self, change: Change, rows: Sequence[int], miss: Miss, query_of: QueryOf) -> bool:
        """Whether a rise of the stream's error is due to a few labels. If so, they have changed."""
        falls, numbers = lasting_falls(self._sums(rows, miss, query_of), _LIKELY_Z), self._of(miss)
        changed = {each.label for each in self.changes if each.found_at > change.row}
        changed |= {numbers[fall.column] for fall in falls}
        if not changed or not _are_few(len(changed), len(numbers)):
            return False
        wrong = [
            present ^ (self._labels.numbers(asked.predicted, asked.revision) & judged)
            for asked, (present, judged) in self._answers(rows, query_of)
        ]
        cut = rows.index(change.row)
        others = [len(each - changed) for each in wrong]
        chance = _LIKELY_Z * sqrt(pvariance(others) * (1 / cut + 1 / (len(rows) - cut)))
        own, rest = rise_at([len(each & changed) for each in wrong], cut), rise_at(others, cut)
        if explained := rest <= chance and rest < own:
            self._record(falls, rows, miss)
        return explained

    def widespread_since(self, miss: Miss) -> int | None:
        """The row of a change that was found just now, if many labels have changed with it."""
        if not self.changes or (latest := self.changes[-1]).found_at != miss.row + 1:
            return None
        together = {each.label for each in self.changes if each.found_at > latest.row}
        return None if _are_few(len(together), len(self._of(miss))) else latest.row

    def yield_to(self, change: Change) -> None:
        """Labels that were found since the whole stream changed were only its first signs."""
        self.changes = [each for each in self.changes if each.found_at <= change.row]
        self._blocks = {}

    def _record(self, falls: Sequence[Fall], rows: Sequence[int], miss: Miss) -> None:
        for column, block, before, after in falls:
            label, row = self._of(miss)[column], rows[block * CHECK_EVERY]
            self.changes.append(LabelChange(label, row, miss.row + 1, miss.time, before, after))
            self._blocks = {}

    def _of(self, miss: Miss) -> list[int]:
        """The setup's labels, in an order that reordering them in the settings leaves alone."""
        return sorted(self._labels.revisions[miss.revision].every)

    def _sums(self, rows: Sequence[int], miss: Miss, query_of: QueryOf) -> list[Sums]:
        columns = {label: column for column, label in enumerate(self._of(miss))}
        known, self._blocks = self._blocks, {}
        for at in range(0, len(rows), CHECK_EVERY):
            if (sums := known.get(rows[at])) is None:
                sums = block_sums(self._evidence(rows[at : at + CHECK_EVERY], query_of), columns)
            self._blocks[rows[at]] = sums
        return list(self._blocks.values())

    def _evidence(
        self, rows: Sequence[int], query_of: QueryOf
    ) -> Iterator[tuple[dict[int, float], Judgement]]:
        for asked, answer in self._answers(rows, query_of):
            if asked.revision not in self.revisions:
                continue
            # A model from before a label's change was found says nothing more about that label.
            if stale := {c.label for c in self.changes if asked.model_version < c.found_at}:
                answer = Judgement(answer.present - stale, answer.judged - stale)
            yield self._labels.revisions[asked.revision].numbered(asked.probabilities), answer

    def _answers(self, rows: Sequence[int], query_of: QueryOf) -> Iterator[tuple[Asked, Judgement]]:
        for instance, answer in map(self._examples.lesson, rows):
            if asked := query_of(instance.id):
                yield asked, answer


def _are_few(changed: int, labels: int) -> bool:
    return changed < labels and changed <= max(1, labels // 3)
