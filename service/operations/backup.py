"""Writing a stream to one file while its workers and oracles go on, and making a stream from it."""

import time
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from askwise.service.core.state.entries import Asked, Configured, Progress, Settled, Spent
from askwise.service.core.state.ledger import Accepted, Ledger
from askwise.service.errors import InputError
from askwise.service.operations.taking_back import ids_are_unknown
from askwise.service.serialization.answers import AnswersNote
from askwise.service.serialization.checkpoint import Checkpoint, backlog_start, first_offsets
from askwise.service.serialization.formats.json import NO_INSTANCES
from askwise.service.serialization.results import read_results
from askwise.service.serialization.rewrite import Rewriter, in_pieces
from askwise.service.serialization.write import Outbox
from askwise.service.settings import Settings, Topics
from askwise.service.settings.topics import TopicSpec
from askwise.service.storage.backup_file import (
    Backup,
    Manifest,
    Reading,
    Role,
    backup_of,
    writing_backup,
)
from askwise.service.storage.dump import (
    Filler,
    Head,
    decode_dump_record,
    dump_text,
    encode_dump_record,
    parts_of,
)
from askwise.service.storage.journal import (
    OnProgress,
    UnfinishedRestore,
    read_ledger,
    require_stream,
)
from askwise.service.storage.output import OWN_STATE, Output
from askwise.service.transports import labelling_folder, log_path
from askwise.service.transports.base import (
    AccessDenied,
    BrokerRefusal,
    BrokerUnavailable,
    Outgoing,
    Oversized,
    Position,
    Record,
    Transport,
    publish_in_batches,
)
from askwise.service.transports.reading import is_another_topic, scan
from askwise.service.view import Unrecorded, Waiting

_JOINING_SECONDS = 90.0  # a member that was killed keeps its partitions for a while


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
    answers = Unrecorded(transport, settings)
    ledger = read_ledger(transport, topics, progress)
    recorded = ledger.offset
    if (waiting := answers.fold_into(ledger)).refusal:
        raise BrokerRefusal(f"the backup would lack the latest answers: {waiting.refusal}")

    def readings() -> dict[int, Reading]:
        partitions = transport.partitions(topics.instances)
        return {p: _reading(p, committed.get(p), topic_id, ledger) for p in partitions}

    since = first_offsets(ledger, topic_id)
    if not backlog:
        since = {p: max(at.offset * at.settled, since.get(p, 0)) for p, at in readings().items()}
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
            with closing(scan(transport, topics.rows)) as records:
                file.add_records("rows", records)
            file.add_files_of(folder)
        with suppress(AccessDenied):  # only a stream with a language model needs that right
            if transport.partitions(topics.usage):
                with closing(scan(transport, topics.usage)) as records:
                    file.add_records("usage", list(records))
        with closing(scan(transport, topics.instances, since)) as records:
            count = file.add_records("instances", map(rewriter.with_ids, kept(records)))
        file.add_records("labels", kept(answers.unusable))
        with closing(scan(transport, topics.dead_letters)) as records:
            file.add_records("dead_letters", kept(records))
        if backlog and ledger.results.was_on:
            with closing(scan(transport, topics.results)) as records:
                file.add_records("results", _results(records, ledger, recorded))
        manifest = Manifest(
            id=uuid4().hex,
            stream=topics.stream,
            time=round(1000 * time.time()),
            topic_id=topic_id,
            readings=readings(),  # only now, as partitions may have been added
            numbered=_numbered(transport, topics, ledger, rewriter),
        )
        if transport.topic_id(topics.instances) != topic_id:
            raise BrokerUnavailable(f"topic {topics.instances} was deleted: back up again")
        file.finish(manifest, ledger)
    ids_unknown = ids_are_unknown(rewriter, ledger, topics)
    return BackedUp(ledger, waiting, count, ids_unknown, rewriter.unreadable, len(oversized))


def _results(records: Iterable[Record], ledger: Ledger, recorded: int) -> Iterator[Record]:
    """A revision from beyond the journal's copy would outrank those of the restored stream."""
    for result, record in read_results(records, ledger):
        if result.revision < recorded and result.source != "erased":
            yield record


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
    settled = bool(committed or not offset or not ledger.results.is_on)
    backlog = backlog_start(committed, ledger)
    return Reading(offset=offset, seen=seen, backlog=backlog, settled=settled)


def _numbered(
    transport: Transport, topics: Topics, ledger: Ledger, rewriter: Rewriter
) -> dict[str, Mapping[int, int]]:
    known = ledger.queries.first.keys() | ledger.examples.by_id.keys()
    return {
        topic: transport.end_offsets(topic)
        for topic in (topics.instances, topics.labels)
        if any(id_.startswith(f"{topic}-") for id_ in known)
        or (topic == topics.instances and rewriter.lacked_ids)
    }


def restore_stream(transport: Transport, settings: Settings, backup: Backup) -> int:
    """Into empty topics. Returns how many records were left out, as too large for them.

    The journal's first record says that a restore has begun, and its last makes the stream count.
    Between them no worker will start. Each step finds what an earlier attempt did, and goes on.
    """
    return _Restore(transport, settings, backup).run()


def folder_for(settings: Settings, backup: Backup) -> Path | None:
    """The labelling folder that this restore makes, if `askwise label` could work in it."""
    log = log_path(settings)
    return log.parent if backup.is_of_folder and log and log.name == "askwise.db" else None


class _Restore:
    def __init__(self, transport: Transport, settings: Settings, backup: Backup) -> None:
        self._transport, self._backup = transport, backup
        self._manifest, self._ledger = backup.manifest, backup.ledger
        self._topics = replace(Topics.of(settings), partitions=len(backup.manifest.readings))
        self._has_rows = backup.is_of_folder and log_path(settings) is not None
        folder = folder_for(settings, backup)
        self._files = {folder / name: data for name, data in backup.files.items()} if folder else {}
        self._too_large = 0
        self._starts: dict[int, int] = {}  # of the instances' partitions
        self._old_offsets: dict[int, array[int]] = defaultdict(lambda: array("q"))

    def run(self) -> int:
        transport, topics = self._transport, self._topics
        for path, content in self._files.items():
            if path.exists() and path.read_bytes() != content:
                raise self._not_empty(f"{path} exists, and is not this backup's")
        head = self._begin()
        for path, content in self._files.items():
            Output(path, OWN_STATE).write(content)
        if self._has_rows:
            transport.ensure_topics([TopicSpec(topics.rows)])
            self._fill(topics.rows, self._copies("rows", topics.rows))
        if self._backup.has_usage:
            transport.ensure_topics([topics.usage_spec])
            self._fill(topics.usage, self._copies("usage", topics.usage))
        self._starts = self._skip_used_offsets(topics.instances)
        first_answers = self._skip_used_offsets(topics.labels)
        self._fill(topics.instances, self._instances())
        self._fill(topics.labels, self._copies("labels", topics.labels))
        self._fill(topics.dead_letters, self._copies("dead_letters", topics.dead_letters))
        if self._backup.has_results:  # a second attempt repeats them, which does no harm
            transport.ensure_topics(topics.specs(topics.results))
            results = self._copies("results", topics.results)
            publish_in_batches(transport, (each._replace(partition=None) for each in results))
        outbox, ledger = Outbox(transport, topics), self._ledger
        queries = (outbox.query(query, ledger) for query in ledger.pending.values())
        self._fill(topics.queries, (query._replace(partition=0) for query in queries))
        if positions := self._instance_positions():
            self._commit("workers", topics.instances, positions)
        self._commit("learners", topics.labels, self._answer_positions(first_answers))
        self._write_journal(head)
        return self._too_large

    def _begin(self) -> int:
        """Returns the offset of the dump's head."""
        transport, topics = self._transport, self._topics
        if not any(transport.end_offsets(topics.journal).values()):
            used = [topics.instances, topics.labels, topics.queries, topics.dead_letters]
            for topic in used + [topics.results] * self._ledger.results.was_on:
                if transport.start_offsets(topic) != transport.end_offsets(topic):
                    raise self._not_empty(f"topic {topic} holds records")
            transport.ensure_topics(topics.specs())
            if (count := len(transport.partitions(topics.instances))) < topics.partitions:
                raise InputError(
                    f"topic {topics.instances} has {count} of the {topics.partitions} partitions "
                    "that the backup needs: add the rest, or delete the topic"
                )
            head = encode_dump_record(Head(backup=self._manifest.id))
            transport.publish([Outgoing(topics.journal, head, partition=0)])
        with closing(scan(transport, topics.journal)) as records:
            first = next(records, None)
        found = decode_dump_record(first.value) if first else None
        if first is None or not isinstance(found, Head) or found.backup is None:
            raise self._not_empty(f"stream {topics.stream!r} exists on this broker")
        if found.backup != self._manifest.id:
            raise self._not_empty(f"another backup was restored into {topics.journal}")
        try:
            read_ledger(transport, topics)
        except UnfinishedRestore:
            return first.offset
        raise self._not_empty(f"this backup is restored already, as stream {topics.stream!r}")

    def _not_empty(self, cause: str) -> InputError:
        return InputError(
            f"{cause}, and a restore needs an empty stream: give another --name or --broker"
        )

    def _skip_used_offsets(self, topic: str) -> dict[int, int]:
        """Or a new instance without an id would get that of an old one. Returns the starts."""
        transport, ends = self._transport, self._transport.end_offsets(topic)
        used = {p: at for p, at in self._manifest.numbered.get(topic, {}).items() if p in ends}
        for partition, offset in used.items():
            filler = Outgoing(topic, NO_INSTANCES, partition=partition)
            publish_in_batches(transport, repeat(filler, offset - ends[partition]))
        if used:
            transport.delete_before(topic, used)
        return transport.start_offsets(topic)

    def _instances(self) -> Iterator[Outgoing]:
        topic = self._topics.instances
        limit = self._transport.max_record_bytes(topic)
        for partition, offset, key, value in self._backup.records("instances"):
            for piece in in_pieces(value or b"", limit - len(key or b"")):
                if piece is None:
                    self._too_large += 1
                else:
                    self._old_offsets[partition].append(offset)
                    yield Outgoing(topic, piece, key, partition)

    def _copies(self, role: Role, topic: str) -> Iterator[Outgoing]:
        limit = self._transport.max_record_bytes(topic)
        for _, _, key, value in self._backup.records(role):
            if len(key or b"") + len(value or b"") > limit:
                self._too_large += 1
            else:
                yield Outgoing(topic, value, key, 0)

    def _fill(self, topic: str, records: Iterable[Outgoing]) -> None:
        """Publishes those that an earlier attempt has not."""
        held: dict[int | None, array[int]] = defaultdict(lambda: array("q"))
        with closing(scan(self._transport, topic)) as found:
            for record in found:
                held[record.partition].append(hash(record.value or b""))
        hashes = {partition: iter(each) for partition, each in held.items()}

        def is_missing(record: Outgoing) -> bool:
            there = next(hashes.get(record.partition, iter(())), None)
            if there not in (None, hash(record.value or b"")):
                raise self._not_empty(f"something else has written to topic {topic}")
            return there is None

        publish_in_batches(self._transport, filter(is_missing, records))

    def _moved(self, partition: int, offset: int) -> int:
        """Where an offset of the old instances topic lies in the new one."""
        return self._starts.get(partition, 0) + bisect_left(self._old_offsets[partition], offset)

    def _instance_positions(self) -> dict[int, Position]:
        topic_id, positions = self._transport.topic_id(self._topics.instances), {}
        for partition, at in self._manifest.readings.items():
            if not at.settled:
                continue  # a worker then goes on by the journal, and gives those their results
            checkpoint = Checkpoint(
                seen=at.seen,
                published=self._ledger.offset,
                backlog=None if at.backlog is None else self._moved(partition, at.backlog),
                topic_id=topic_id,
            )
            note = checkpoint.model_dump_json(exclude_defaults=True)
            positions[partition] = Position(self._moved(partition, at.offset), note)
        return positions

    def _answer_positions(self, starts: Mapping[int, int]) -> dict[int, Position]:
        """A new answer must outrank every old one, even if this broker's clock is behind."""
        examples = self._ledger.examples.by_id.values()
        stamps = (vote.source.timestamp for each in examples for vote in each.heard.values())
        latest = max(self._ledger.time, max(stamps, default=0))
        note = AnswersNote(latest + 1, self._transport.topic_id(self._topics.labels))
        return {partition: note.at(offset) for partition, offset in starts.items()}

    def _commit(self, role: str, topic: str, positions: Mapping[int, Position]) -> None:
        group, deadline = self._topics.group(role), time.monotonic() + _JOINING_SECONDS
        with closing(self._transport.subscribe(group, topic)) as member:
            while time.monotonic() < deadline:
                member.poll(0.1)
                if member.commit(positions):
                    return
        raise BrokerUnavailable(f"group {group} has other members: stop them, and restore again")

    def _write_journal(self, head: int) -> None:
        transport, topic, ledger = self._transport, self._topics.journal, self._ledger
        filler = Outgoing(topic, encode_dump_record(Filler()), partition=0)
        publish_in_batches(
            transport, repeat(filler, ledger.offset - transport.end_offsets(topic)[0])
        )
        text = dump_text(self._entries(), ledger.offset, ledger.time)
        parts = parts_of(text, head, transport.max_record_bytes(topic))
        publish_in_batches(transport, (Outgoing(topic, part, partition=0) for part in parts))

    def _entries(self) -> Iterator[Accepted]:
        """Their progress is where a worker goes on if the group's offsets expire."""
        old_id, new_id = self._manifest.topic_id, self._transport.topic_id(self._topics.instances)
        for each in self._ledger.accepted:
            entry = each.entry
            if isinstance(entry, Asked | Spent | Settled) and not is_another_topic(
                entry.topic_id, old_id
            ):
                progress = {
                    partition: Progress(self._moved(partition, at.offset), at.seen)
                    for partition, at in entry.progress.items()
                }
                entry = replace(entry, progress=progress, topic_id=new_id)
            elif isinstance(entry, Configured):  # a backup holds nothing older than its stream
                entry = replace(entry, beginning=None)
            yield each._replace(entry=entry)
