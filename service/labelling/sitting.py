"""One sitting: the learner, driven over the folder's journal, with the file as its backlog.

All of it runs on one thread, in short steps, so that an answer never waits long for the rest of
the file. A step trains before it chooses, so every query knows all the answers before it.
Only for a function that is quicker than learning does a step choose for the next few steps too.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from math import inf
from pathlib import Path

from pydantic_core import to_json

from askwise.service.core.batch import Batch, Rows
from askwise.service.core.finishing.finisher import Finisher, Outlook, Standing
from askwise.service.core.instance import Instance
from askwise.service.core.proposer import Proposer
from askwise.service.core.selection.selector import Ownership
from askwise.service.core.state.answers import Annotation, propose_answer
from askwise.service.core.state.budget import Total
from askwise.service.core.state.entries import Progress, Source
from askwise.service.core.training import Trained, training_job
from askwise.service.files.table import Row, Table
from askwise.service.labelling.embeddings import (
    FIRST_ROWS,
    EmbeddedRows,
    forget_erased_embeddings,
)
from askwise.service.labelling.rows import ANNOTATOR, FileRows, Register, written_labels
from askwise.service.operations.configure import reconfigure
from askwise.service.pipeline.vector_cache import VectorCache
from askwise.service.serialization.answers import AnswersNote
from askwise.service.serialization.checkpoint import Checkpoint
from askwise.service.serialization.instances import InstanceReader
from askwise.service.serialization.write import Outbox
from askwise.service.settings import Settings, Topics
from askwise.service.settings.topics import TopicSpec
from askwise.service.storage.journal import Journal
from askwise.service.timer import Timer
from askwise.service.transports.base import Position, Transport
from askwise.service.transports.embedded import EmbeddedTransport
from askwise.service.view import Unrecorded
from askwise.service.worker.answers import record_answers
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.runner import restore
from askwise.service.worker.snapshots import Snapshots
from askwise.service.worker.trainer import Trainer

log = logging.getLogger(__name__)

_HEAD_START_SECONDS = 3.0  # of reading, before a person gets a query from what has been read
_SLICE_ROWS = 500
_GROWTH = 1.25  # of the rows read, after which the candidates are drawn again


class Sitting:
    """By the folder's lock it is the stream's only worker, so it commits outside any group."""

    def __init__(
        self, settings: Settings, transport: EmbeddedTransport, journal: Journal, trainer: Trainer
    ) -> None:
        self.settings, self.transport, self.topics = settings, transport, Topics.of(settings)
        self.journal, self.ledger, self._trainer = journal, journal.ledger, trainer
        self.outbox = Outbox(transport, self.topics)
        self.register, self.rows = Register(transport, settings, self.ledger), FileRows()
        self.is_read = False
        self.embedded = EmbeddedRows(self.rows, self.ledger.config.seed)
        self.read_rows = self.labelled_rows = 0  # with their copies
        self.label_sets: set[frozenset[str]] = set()  # of the labelled rows
        self._proposer = Proposer(self.ledger, journal.propose, self.now, _model_failed)
        self._unrecorded = Unrecorded(transport, settings, follows=True)
        self._reader = InstanceReader.of(settings)
        self._room = self.outbox.instance_room(self.ledger.config, 1)
        self._reader.max_bytes = min(settings.max_instance_bytes, self._room)
        self._slices: Iterator[None] = iter(())
        self._taught: set[str] = set()  # never asked about, even if their labels are retracted
        self._finisher = Finisher(self.ledger, journal.propose, self._taught)
        self._drawn_from, self._drawn_at = 0, (0, 0, False)
        # The folder of an earlier release has its copy of the rows there, which is not read.
        self._offset = transport.end_offsets(self.topics.instances)[0]

    @property
    def trained(self) -> Trained:
        return self._trainer.trained

    @property
    def is_ready(self) -> bool:
        """Every row is read, and embedded if the model needs that."""
        return self.is_read and len(self._usable()) == len(self.rows)

    @property
    def lacks_embeddings(self) -> bool:
        """Then only a model that goes without them can label the whole file promptly."""
        return self.trained.pipeline.embedder is not None and not self.is_ready

    def now(self) -> int:
        return max(self.ledger.time, time.time_ns() // 1_000_000)

    def begin(self, table: Table, hurried: bool) -> Iterator[None]:
        """Reads the file and records its labelled rows, and yields whenever it could be stopped.

        If `hurried`, a long file without labels is left for `read_on`, and so is most of the
        embedding.
        """
        self._slices, head_start = self._read(table), Timer(_HEAD_START_SECONDS).start()
        can_wait = hurried and not any(role in ("label", "tags") for _, role in table.columns)
        while not self.is_read and (head_start.is_running or not can_wait):
            self.read_on()
            yield

    def read_on(self) -> None:
        """One short step towards `is_ready`."""
        if self.is_read:
            self._embed_on()
        else:
            next(self._slices, None)

    def embed(self, hurried: bool) -> Iterator[None]:
        """The rows read so far, or if `hurried`, enough of them to choose from."""
        while len(self._usable()) < min(len(self.rows), FIRST_ROWS if hurried else inf):
            self._embed_on()
            yield

    def answer(
        self,
        answers: Sequence[tuple[str, Annotation, Instance | None]],
        by: str,
        revision: int | None = None,
    ) -> None:
        """Records them in the journal, each with its id and, if it was not asked for, its row."""
        ledger, now = self.ledger, self.now()
        self.journal.propose(
            [
                propose_answer(
                    ledger,
                    id_,
                    said,
                    by,
                    Source(now, 0, ledger.offset + at),
                    instance,
                    revision=revision,
                )
                for at, (id_, said, instance) in enumerate(answers)
            ]
        )

    def learn(self) -> None:
        """From every answer that was acknowledged, also those of the page and of `send`."""
        self._record_answers()
        self._train()

    def _record_answers(self) -> None:
        self._unrecorded.read()
        self.journal.catch_up()
        records, topics = self._unrecorded.records, self.topics
        for start in range(0, len(records), _SLICE_ROWS):
            part = records[start : start + _SLICE_ROWS]
            _, faults = record_answers(self.journal, self._reader, part)
            self.transport.publish([self.outbox.dead_letter(each) for each in faults])
            if faults:
                log.warning("%d dead letter(s), the first: %s", len(faults), faults[0].error)
            topic_id = self.transport.topic_id(topics.labels)
            done = {r.partition: AnswersNote(r.timestamp, topic_id).at(r.offset + 1) for r in part}
            self.transport.commit(topics.group("learners"), topics.labels, done)

    def _train(self) -> None:
        self._trainer.refresh(self.journal.propose, to_come=lambda: 0)
        self._note_file()  # the embedding may have been turned off

    def ask_on(self, at_once: int) -> bool:
        """In place of a `step`, while the batch of a function that is still quick lasts."""
        if goes_on := at_once > self.ledger.config.max_pending and self._proposer.has_chosen:
            self._proposer.ask_chosen()
        return goes_on

    def step(self, at_once: int = 0) -> None:
        """Learns, and asks all that is due. `at_once` is how many answers come in a moment."""
        self._record_answers()
        is_quick_check = at_once > self.ledger.config.max_pending and self.ledger.plan.freeze
        if not (is_quick_check and self._left() and not self.outlook().is_met):
            self._train()  # a check can do without, until its end
        proposer, trained = self._proposer, self.trained
        proposer.forget()
        self._draw_candidates()
        proposer.expire()
        proposer.measure_learning(trained)
        proposer.record_label_estimates(trained, self._room)
        progress = {0: Progress(self._offset, len(self.rows))}
        left, room = self._left(), self.ledger.room(progress, self.now())
        self._finisher.review(trained, left)
        if not self.ledger.plan.freeze:
            self._train()
        trained, ahead = self.trained, max(0, min(at_once, self._batch()) - room) if room else 0
        steering = self._finisher.steer(trained, left, room + ahead)
        owned = Ownership([0], progress, rereadable=True, steering=steering, ahead=ahead)
        proposer.ask(Batch.of([]), trained, owned)

    def aim(self, until: Sequence[str]) -> None:
        """Replaces the targets, which last over sittings. With none, the whole budget is spent."""
        self._finisher.aim(until)

    def extend(self, answers: int) -> None:
        """Makes room for so many more. Targets that are met are dropped, as they would stop it."""
        limits = self.ledger.account.limits
        rates = [limit for limit in limits if not isinstance(limit, Total)]
        budget = tuple(map(str, [Total(self.ledger.account.spent + answers), *rates]))
        if self.outlook().is_met:
            self.aim([])
        reconfigure(self.journal, self.settings.model_copy(update={"budget": budget}), ["budget"])

    def prospect(self, score: float, answers: int) -> tuple[float, bool]:
        return self._finisher.prospect(score, answers)

    def outlook(self) -> Outlook:
        return self._finisher.outlook(self.trained, self._left())

    def standing(self) -> Standing:
        """The model to write the file with, and its report or why there is none. `learn` first."""
        trained = self.trained
        if self.lacks_embeddings:
            trained = training_job(None, trained.pipeline._replace(embedder=None), self.ledger)()
        return self._finisher.standing(trained, self._left())

    def total(self) -> int | None:
        limits = self.ledger.account.limits
        return min((limit.count for limit in limits if isinstance(limit, Total)), default=None)

    def is_spent(self) -> bool:
        return not self._left()

    def is_finished(self) -> bool:
        """Every query has its answer, and no other will come."""
        ledger = self.ledger
        if ledger.pending or not self.is_ready:
            return False
        if self.is_spent() or (self.outlook().is_met and not ledger.queries.wanted):
            return True
        is_drawn = self._drawn_at == (ledger.revision, ledger.generation, True)
        return is_drawn and not ledger.queries.wanted and self._proposer.candidates.is_exhausted()

    def close(self) -> None:
        self._unrecorded.close()
        self.rows.close()
        self.journal.close()

    def _batch(self) -> int:
        """A young model learns from every answer, however quickly they come."""
        return min(self._finisher.batch(), self.ledger.account.spent // 10)

    def _left(self) -> float:
        return self.ledger.account.lasting(len(self.rows))

    def _usable(self) -> Rows:
        return self.rows if self.trained.pipeline.embedder is None else self.embedded

    def _embed_on(self) -> None:
        self.embedded.grow(self.trained.pipeline, self.ledger)
        self._note_file()

    def _note_file(self) -> None:
        """The finisher scores all rows at once, so it gets them only when that is quick."""
        if self._finisher.file is None and self.is_ready:
            self._finisher.file = self.rows.whole()

    def _draw_candidates(self) -> None:
        state, rows = (self.ledger.revision, self.ledger.generation, self.is_ready), self._usable()
        has_grown = len(rows) > _GROWTH * self._drawn_from
        if has_grown or state != self._drawn_at or self._proposer.candidates.is_depleted():
            self._drawn_from, self._drawn_at = len(rows), state
            self._proposer.draw_from(rows, self._taught)

    def _read(self, table: Table) -> Iterator[None]:
        while not self.is_read:
            rows = list(islice(table.rows, _SLICE_ROWS))
            self._take_in(rows, table)
            self.read_rows, self.is_read = self.read_rows + len(rows), len(rows) < _SLICE_ROWS
            self._note_file()
            yield

    def _take_in(self, rows: Sequence[Row], table: Table) -> None:
        ledger, kept = self.ledger, []
        examples: list[tuple[str, Annotation, Instance | None]] = []
        # A row is barred by its id in the file too, or an edit would bring it back.
        for row in (self.register.enter(row) for row in rows if not ledger.erased.bars(row.id)):
            self.labelled_rows += row.labels is not None
            if ledger.erased.bars(row.id) or table.is_blank(row):
                continue
            if len(line := to_json(row.instance)) > self._reader.max_bytes:
                log.warning("%s, line %d: too long to ask about", table.path, row.line)
                continue
            table.require_width(row, ledger.width)
            kept.append((row.id, line))
            judged, is_recorded = written_labels(row, table, ledger)
            if judged:
                self.label_sets.add(frozenset(name for name in judged if judged[name]))
            if judged and row.id not in self._taught:
                self._taught.add(row.id)  # or a copy with other labels would undo it each time
                if not is_recorded:
                    examples.append((row.id, judged, Instance.from_json(row.instance)))
        self.register.save()
        self.answer(examples, ANNOTATOR)
        self.rows.add(kept)
        self._note_rows()

    def _note_rows(self) -> None:
        """Where `status` finds how many there are, though no query may follow."""
        topic = self.topics.instances
        note = Checkpoint(seen=len(self.rows), published=0, topic_id=self.transport.topic_id(topic))
        position = Position(self._offset, note.model_dump_json(exclude_defaults=True))
        self.transport.commit(self.topics.group("workers"), topic, {0: position})


def _model_failed(task: str) -> None:
    log.exception("the model or strategy failed to %s", task)


@contextmanager
def sitting_at(
    settings: Settings, configure: Callable[[Transport, Journal], None], cache: VectorCache
) -> Iterator[Sitting]:
    """`configure` may record settings, after the journal is read and before the model is made."""
    snapshots = Snapshots(settings)
    with EmbeddedTransport(
        Path(settings.broker).expanduser(), settings.session_timeout
    ) as transport:
        transport.ensure_topics([TopicSpec(Topics.of(settings).rows)])
        record = partial(configure, transport)
        journal, trainer = restore(
            settings, transport, Metrics(), False, snapshots, configure=record, cache=cache
        )
        with closing(Sitting(settings, transport, journal, trainer)) as sitting:
            try:
                yield sitting
            finally:  # an erased row is still in the file, so it was embedded for the output
                forget_erased_embeddings(transport, settings, journal)
            snapshots.save(journal, trainer)
            snapshots.wait()
