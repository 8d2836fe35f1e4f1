"""Which answers the model lets go: those from before a change, and those beyond the window."""

from collections.abc import Iterator
from typing import Any

from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.drift import DriftWatch, Miss
from askwise.service.core.state.examples import Example, Examples
from askwise.service.core.state.label_drift import (
    LEAST_PROBABILITY,
    LabelChange,
    LabelWatch,
    QueryOf,
)
from askwise.service.core.state.labels import LabelHistory
from askwise.service.core.state.votes import Judgement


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
