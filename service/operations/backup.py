"""Writing a stream to one file, while its workers and oracles go on."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from askwise.service.core.state.ledger import Ledger
from askwise.service.operations.compact import ids_are_unknown
from askwise.service.operations.waiting_answers import Waiting, WaitingAnswers
from askwise.service.serialization.checkpoint import Checkpoint, backlog_start, first_offsets
from askwise.service.serialization.rewrite import Rewriter
from askwise.service.settings import Settings, Topics
from askwise.service.storage.backup_file import Manifest, Reading, backup_of, writing_backup
from askwise.service.storage.journal import OnProgress, read_ledger, require_stream
from askwise.service.storage.output import Output
from askwise.service.transports import labelling_folder
from askwise.service.transports.base import BrokerRefusal, Oversized, Position, Record, Transport
from askwise.service.transports.reading import is_another_topic, scan


class BackedUp(NamedTuple):
    ledger: Ledger
    waiting: Waiting
    instance_records: int
    ids_unknown: bool  # so the file may hold erased instances
    unreadable: dict[str, int]  # for each topic, the records left out as they may hold erased ones
    oversized: int  # records left out, as they expand too far to be read


def back_up(
    transport: Transport,
    settings: Settings,
    path: Path,
    backlog: bool = True,
    progress: OnProgress | None = None,
    force: bool = False,
) -> BackedUp:
    """Without `backlog`, it leaves out the instances that a worker has read and passed over.

    The commits are read before the journal, so the file holds what a crash could have left.
    """
    topics = Topics.of(settings)
    require_stream(transport, topics)
    topic_id = transport.topic_id(topics.instances)
    committed = transport.committed(topics.group("workers"), topics.instances)
    answers = WaitingAnswers(transport, settings)
    ledger = read_ledger(transport, topics, progress)
    if (waiting := answers.fold_into(ledger)).refusal:
        raise BrokerRefusal(f"the backup would lack the latest answers: {waiting.refusal}")
    readings = {
        partition: _reading(partition, committed.get(partition), topic_id, ledger)
        for partition in transport.partitions(topics.instances)
    }
    since = first_offsets(ledger, topic_id)
    if not backlog:
        since = {p: max(at.offset, since.get(p, 0)) for p, at in readings.items()}
    rewriter, oversized = Rewriter(settings, ledger.erased.bars), []

    def kept(records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if isinstance(record.value, Oversized):
                oversized.append(record.offset)
                continue
            clean = rewriter.without_erased(record) if ledger.erased else record
            if clean is record or clean.value is not None:
                yield clean

    with writing_backup(Output(path, backup_of(ledger), force)) as file:
        if folder := labelling_folder(transport, settings):
            # Marks come first, since a row that has one is never sent again. Without the backlog
            # they are left out, so that the next sitting takes it from the file once more.
            with closing(scan(transport, topics.rows)) as records:
                file.add_records("rows", records if backlog else ())
            file.add_files_of(folder)
        with closing(scan(transport, topics.instances, since)) as records:
            count = file.add_records("instances", map(rewriter.with_ids, kept(records)))
        file.add_records("labels", kept(answers.unusable))
        with closing(scan(transport, topics.dead_letters)) as records:
            file.add_records("dead_letters", kept(records))
        manifest = Manifest(
            format=2 if folder else 1,
            id=uuid4().hex,
            stream=topics.stream,
            time=round(1000 * time.time()),
            topic_id=topic_id,
            readings=readings,
            numbered=_numbered(transport, topics, ledger, rewriter),
        )
        file.finish(manifest, ledger)
    ids_unknown = ids_are_unknown(rewriter, ledger, topics)
    return BackedUp(ledger, waiting, count, ids_unknown, rewriter.unreadable, len(oversized))


def _reading(partition: int, committed: Position | None, topic_id: str, ledger: Ledger) -> Reading:
    """Where a worker that took over the partition would go on."""
    offset, seen = ledger.progress.get(partition, (0, 0))
    noted_id = ledger.progress_topic_ids.get(partition, "")
    if committed:
        offset, noted_id = committed.offset, ""
    if checkpoint := Checkpoint.read(committed):
        seen, noted_id = checkpoint.seen, checkpoint.topic_id
    if is_another_topic(noted_id, topic_id):
        offset, committed = 0, None
    return Reading(offset=offset, seen=seen, backlog=backlog_start(committed, ledger))


def _numbered(
    transport: Transport, topics: Topics, ledger: Ledger, rewriter: Rewriter
) -> dict[str, Mapping[int, int]]:
    known = ledger.queries.keys() | ledger.examples.by_id.keys()
    return {
        topic: transport.end_offsets(topic)
        for topic in (topics.instances, topics.labels)
        if any(id_.startswith(f"{topic}-") for id_ in known)
        or (topic == topics.instances and rewriter.lacked_ids)
    }
