"""Noticing that a stream or one label has changed its meaning, and which answers are then let go.

A stream's drift shows in the errors of the queries' predictions. Those also rise when the queries
get harder, but then the probabilities that the queries recorded foresee it.

One label's drift shows in the slope of its answers (1 or 0) on those probabilities. That is about
1 while the model knows the label, 0 if the two are unrelated, and negative if they are opposed.
Unlike the label's error, it stays put when the label merely becomes commoner or the strategy picks
harder instances.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import sqrt
from statistics import fmean, pvariance
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from askwise.service.core.state.config import MODEL_SETTINGS, STRATEGY_SETTINGS, StreamConfig
from askwise.service.core.state.entries import Asked
from askwise.service.core.state.examples import Example, Examples
from askwise.service.core.state.labels import LabelHistory
from askwise.service.core.state.votes import Judgement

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
            harder = _rise(foreseen()[-span:], cut)
            if harder < _MOST_FORESEEN * _rise(errors.tolist(), cut) and _adwin_rings(errors, cut):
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


def _rise(values: Sequence[float], cut: int) -> float:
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
        own, rest = _rise([len(each & changed) for each in wrong], cut), _rise(others, cut)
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


class Forgetting:
    """A part of the ledger. Rows are those of the log of answers in `examples`."""

    def __init__(self, examples: Examples, labels: LabelHistory) -> None:
        self.watch = DriftWatch()
        self.label_watch = LabelWatch(examples, labels)
        self._examples, self._labels = examples, labels
        self._config = StreamConfig()
        # The lengths of the log when drift, and drift in one label, were last turned off.
        self._undone = self._labels_undone = 0
        self._expected: dict[int, float] = {}  # a cache of `_foreseen`, by row

    def notes(self) -> list[Any]:
        """What `resume` needs to go on from here, in place of watching all answers again."""
        changes = self.label_watch.changes
        return [*self.watch.notes(), *[[*changes]] * bool(changes)]

    def resume(self, notes: list[Any]) -> None:
        self.watch.resume(notes[:5])
        self.label_watch.changes = [LabelChange(*each) for part in notes[5:] for each in part]

    def configure(self, revision: int, config: StreamConfig) -> None:
        if self._config.drift and not config.drift:
            self._undone = self._examples.version
        if _watches_labels(self._config) and not _watches_labels(config):
            self._labels_undone = self._examples.version
        self._config = config
        self.watch.configure(revision, config, self._labels.current.every)
        if config.label_drift:
            self.label_watch.revisions.add(revision)

    def catch_up(self, query_of: QueryOf) -> None:
        """Watches the rows that are new."""
        if not (rows := range(self.watch.watched, self._examples.version)):
            return
        for miss in self.misses(rows, query_of):
            if self.watch.take(miss):
                self._check(miss, query_of)
        self.watch.watched = rows.stop

    def misses(self, rows: range, query_of: QueryOf) -> Iterator[Miss]:
        """One less the F1 of the prediction, for each first answer to a query."""
        for row, instance, (present, judged) in self._examples.first_verdicts(rows):
            if (asked := query_of(instance.id)) and not asked.steered:
                time = self._examples.by_id[instance.id].first_source.timestamp
                predicted = self._labels.numbers(asked.predicted, asked.revision) & judged
                error = len(present ^ predicted) / max(len(present) + len(predicted), 1)
                yield Miss(row, time, asked.revision, asked.model_version, error)

    def training_start(self) -> int:
        drifts = self.watch.changes if self._config.drift else []
        start = drifts[-1].row if drifts and drifts[-1].found_at > self._undone else 0
        if (window := self._config.window) is not None:
            beyond = self._examples.version - window
            start = max(start, beyond - beyond % (window // 4))  # in steps, as each is a refit
        return start

    @property
    def label_changes(self) -> list[LabelChange]:
        """Of the present labels, oldest first."""
        every = self._labels.current.every
        return [change for change in self.label_watch.changes if change.label in every]

    def label_starts(self) -> dict[int, int]:
        """For each label that has changed, the first row whose judgement of it still counts."""
        changes = self.label_changes
        return {each.label: each.row for each in changes if each.found_at > self._labels_undone}

    def outdated(self, start: int | None = None) -> dict[int, int]:
        """The same as a model sees it: by column, and in rows from the training's start."""
        start = self.training_start() if start is None else start
        columns = self._labels.current.columns
        return {columns[n]: row - start for n, row in self.label_starts().items() if row > start}

    def standing(self, example: Example) -> Judgement:
        """Its verdict, without the labels that have changed since."""
        stale = {label for label, row in self.label_starts().items() if example.lesson < row}
        present, judged = example.consensus
        return Judgement(present - stale, judged - stale) if stale else example.consensus

    def _foreseen(self, query_of: QueryOf) -> list[float]:
        known = self._expected
        self._expected = {
            row: known[row] if row in known else self._expected_error(row, query_of)
            for row in self.watch.rows
        }
        return list(self._expected.values())

    def _expected_error(self, row: int, query_of: QueryOf) -> float:
        """As in `misses`, with the query's probabilities in place of its answer."""
        instance, (_, judged) = self._examples.lesson(row)
        if (asked := query_of(instance.id)) is None:
            return 0.0
        predicted = self._labels.numbers(asked.predicted, asked.revision) & judged
        shown = self._labels.revisions[asked.revision].numbered(asked.probabilities)
        likely = {
            n: min(p, 1.0) for n, p in shown.items() if p >= LEAST_PROBABILITY and n in judged
        }
        hits = sum(likely.pop(label, 1.0) for label in sorted(predicted))
        missed = sum(likely.values())
        return (len(predicted) - hits + missed) / max(len(predicted) + hits + missed, 1)

    def _check(self, miss: Miss, query_of: QueryOf) -> None:
        rows, change = self.watch.rows, self.watch.rise(miss, lambda: self._foreseen(query_of))
        if _watches_labels(self._config):
            self.label_watch.check(rows, miss, query_of)
            if (row := self.label_watch.widespread_since(miss)) is not None:
                change = change or self.watch.change_near(row, miss)
            elif change and self.label_watch.explains(change, rows, miss, query_of):
                self.watch.start_afresh()
                return
        if change:
            self.watch.record(change)
            self.label_watch.yield_to(change)


def _watches_labels(config: StreamConfig) -> bool:
    return config.drift and config.label_drift
