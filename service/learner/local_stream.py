"""A stream in memory: it folds its own entries, and trains after each call that needs it."""

import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from askwise.service.core.instance import Instance
from askwise.service.core.proposer import Proposer
from askwise.service.core.selection.selector import Ownership
from askwise.service.core.state.answers import (
    Annotation,
    check_same_content,
    erased_id,
    propose_answer,
    unknown_id,
)
from askwise.service.core.state.entries import (
    Configured,
    Entry,
    Progress,
    Source,
)
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.training import Trained, TrainingFailed, is_current, training_job
from askwise.service.errors import InputError, quoted
from askwise.service.learner.inputs import Ids, RowReader, as_ids, id_list, positions, row_count
from askwise.service.pipeline.building import build_pipeline, modules_named, revised
from askwise.service.pipeline.coverage import Coverage
from askwise.service.settings.labels_file import with_labels_file
from askwise.service.storage.archive import Archive, read_archive


class LocalStream:
    """The state behind an `ActiveLearner`."""

    trained: Trained
    integer_ids: bool

    def __init__(self, archive: Archive, model: object, strategy: object) -> None:
        self.ledger, notes = archive.ledger, archive.notes
        objects: list[Any] = [None if isinstance(part, str) else part for part in (model, strategy)]
        pipeline = build_pipeline(self.ledger.config, modules_named(model, strategy), *objects)
        try:
            self._take(archive.restore(pipeline))
        except TrainingFailed as failure:
            raise failure.cause from None
        self.seen: int = notes.get("seen", self.ledger.progress.get(0, Progress(0, 0)).seen)
        self.integer_ids = notes.get("integer_ids", not self.ledger.queries.first)
        self.reader = RowReader(notes.get("columns"), notes.get("named_columns"))
        self.proposer = Proposer(self.ledger, self.record, now)
        self._coverage = None if self.ledger.account.spent else Coverage()
        self.proposer.resume(archive.candidates, notes)
        self.train()

    def archive(self) -> Archive:
        candidates, notes = self.proposer.state()
        notes |= {
            "seen": self.seen,
            "integer_ids": self.integer_ids,
            "columns": self.reader.columns,
            "named_columns": self.reader.named,
        }
        archive = Archive.of(self.ledger, self.trained)
        return replace(archive, candidates=candidates, notes=notes)

    def query(self, X: Any, ids: Ids) -> list[Any]:
        rows = self.reader.rows(X, self.ledger, ids)
        given = positions(X, row_count(rows), self.seen) if ids is None else id_list(ids, X)
        pool = self.reader.accept(rows, as_ids(given, row_count(rows)), self.ledger)
        self.integer_ids = self.integer_ids and not any(isinstance(id_, str) for id_ in given)
        self.seen += len(pool)
        pool = pool.without(self.ledger.erased.bars) if self.ledger.erased else pool
        self.proposer.see(pool)
        if self._coverage and self._coverage.finds_poor(self.ledger.config, pool.features.texts):
            warnings.warn(self._coverage.advice('give embedding="multilingual"'), stacklevel=3)
        owned = Ownership([0], {0: Progress(self.seen, self.seen)})
        self.proposer.expire()
        asked = self.proposer.decide(pool, self.trained, owned).asked
        return self.as_given(entry.instance.id for entry in asked)

    def configure(self, settings: dict[str, Any]) -> None:
        ledger, pipeline = self.ledger, self.trained.pipeline
        if (config := revised(ledger, settings)) != ledger.config:
            pipeline = build_pipeline(config, (), *pipeline)
            self.record([Configured(ledger.revision + 1, config)])
            self._take(training_job(self.trained, pipeline, ledger)())

    def as_given(self, ids: Iterable[str]) -> list[Any]:
        return [int(id_) for id_ in ids] if self.integer_ids else list(ids)

    def answer(
        self,
        ids: list[str],
        answers: list[Annotation],
        X: Any,
        annotator: str | None,
        overrule: bool = False,
        learn: bool = True,
        id_column: str | None = None,
    ) -> None:
        ledger, examples = self.ledger, None
        if X is not None:
            rows = self.reader.rows(X, ledger, id_column)
            examples = self.reader.accept(rows, as_ids(ids, row_count(rows)), ledger)
        entries, given = [], dict[str, Instance]()
        for row, (id_, said) in enumerate(zip(ids, answers, strict=True)):
            if ledger.erased.bars(id_):
                raise erased_id(id_)
            if examples is None and not ledger.knows(id_):
                raise unknown_id(id_)
            instance = None if examples is None else examples.instance(row)
            if instance is not None:
                check_same_content(instance, given.setdefault(id_, instance))
            source = Source(max(ledger.time, now()), 0, ledger.offset + row)
            entries.append(propose_answer(ledger, id_, said, annotator, source, instance, overrule))
        self.record(entries)
        if learn:
            self.train()
            self.proposer.measure_learning(self.trained)

    def take_back(self, entries: Sequence[Entry]) -> None:
        self.record(entries)
        self.proposer.forget()
        self.train()

    def record(self, entries: Sequence[Entry]) -> list[Outcome]:
        ledger, moment = self.ledger, now()
        return [ledger.fold(ledger.offset, moment, entry) for entry in entries]

    def train(self) -> None:
        if is_current(self.trained, self.trained.pipeline, self.ledger):
            return
        try:
            self._take(training_job(self.trained, self.trained.pipeline, self.ledger)())
        except TrainingFailed as failure:
            raise failure.cause from None

    def _take(self, trained: Trained) -> None:
        self.trained = trained
        self.record(trained.exclusions)
        for entry in trained.exclusions:
            id_ = quoted(self.ledger.examples.lesson(entry.row)[0].id)
            warnings.warn(f"the answer for {id_} is set aside: {entry.cause}", stacklevel=5)


def now() -> int:
    return time.time_ns() // 1_000_000


_GIVEN_AS_OBJECT = "(object)"


def new_archive(given: Mapping[str, Any]) -> Archive:
    """`given` holds the arguments of `ActiveLearner`, by name."""
    settings = {name: value for name, value in given.items() if value is not None}
    labels = given["labels"]
    settings["labels"] = labels if isinstance(labels, str | PathLike) else list(labels)
    for kind in ("model", "strategy"):
        settings[kind] = given[kind] if isinstance(given[kind], str) else _GIVEN_AS_OBJECT
    settings |= _table_setting(given.get("word_vectors"))
    ledger = Ledger()
    config = revised(ledger, with_labels_file(settings))
    if not config.labels:
        raise InputError("labels: give at least one")
    ledger.fold(0, now(), Configured(1, config))
    return Archive(ledger)


def saved_archive(
    path: str | PathLike[str],
    model: object,
    strategy: object,
    word_vectors: bool | str | PathLike[str] | None,
) -> Archive:
    archive = read_archive(Path(path))
    config = archive.ledger.config
    for kind, given, saved in [
        ("model", model, config.model),
        ("strategy", strategy, config.strategy),
    ]:
        if given is None and (saved == _GIVEN_AS_OBJECT or modules_named(saved)):
            raise InputError(f"{path} was saved with the {kind} {saved}: pass it as {kind}=")
        if isinstance(given, str) and given != saved:
            raise InputError(f"{path} was saved with the {kind} {saved}, not {given}")
    changes = _table_setting(word_vectors)
    ledger = archive.ledger
    if changes and (after := revised(ledger, changes)) != config:
        ledger.fold(ledger.offset, now(), Configured(ledger.revision + 1, after))
        archive = replace(archive, model_state=None)
    return archive


def _table_setting(given: bool | str | PathLike[str] | None) -> dict[str, Any]:
    """A path is made absolute, so that it is never taken for a Hugging Face name."""
    name = str(Path(given).absolute()) if isinstance(given, PathLike) else given
    return {} if name is None else {"word_vectors": name}
