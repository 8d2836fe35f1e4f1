"""The checks of a starting worker, one at a time, with nothing created or written."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Literal, NamedTuple

from askwise.service.core.state.entries import Configured
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import training_job
from askwise.service.errors import AskwiseError, InputError, Rejected
from askwise.service.pipeline.building import allowed_modules, build_pipeline, revised
from askwise.service.serialization.instances import InstanceReader
from askwise.service.serialization.records import RecordReader
from askwise.service.serialization.write import room_within
from askwise.service.settings.rights import Resource, rights_of
from askwise.service.stream import Stream
from askwise.service.transports import log_path
from askwise.service.transports.base import Record
from askwise.service.transports.reading import scan
from askwise.service.worker.runner import check_formats

Level = Literal["ok", "warning", "FAILED", "skipped"]
_Said = Iterator[tuple[Level, str]]
_SAMPLE = 20  # records of each partition
_UNUSED_SCHEMA = b"\x00\x7f\xff\xff\xff\x00"


class Finding(NamedTuple):
    check: str
    level: Level
    text: str


class Doctor:
    def __init__(self, stream: Stream, role: str) -> None:
        self._stream, self._settings, self._topics = stream, stream.settings, stream.topics
        self._role, self._log = role, log_path(stream.settings)
        self._ledger = Ledger()
        self._is_connected = False
        self._hidden = set[str]()  # topics on which the login has no right, as has been said

    def findings(self) -> Iterator[Finding]:
        """A failure ends only its own check, so that one run tells of everything."""
        rights_of(self._role, self._topics, False)  # a wrong role is no finding
        is_worker = self._role == "worker"
        yield from _run("connection", self._connection)
        if self._is_connected:
            if is_worker:
                yield from _run("stream", self._recorded)
            if not self._log:
                yield from _run("rights", self._rights)
                yield from _run("topics", self._topic_settings)
        if is_worker:
            yield from _run("model", self._model)
            yield from _run("formats", self._formats)
        if is_worker and self._is_connected:
            yield from _run("sizes", self._sizes)
            if self._topics.instances not in self._hidden:
                yield from _run("instances", self._instances)

    @property
    def _has_results(self) -> bool:
        return bool((self._ledger.config if self._ledger.revision else self._settings).results)

    def _connection(self) -> _Said:
        if self._log and not self._log.exists():
            if not os.access(self._log.parent, os.W_OK):
                raise InputError(f"{self._log} cannot be created: give a folder that is writable")
            yield "ok", f"a worker will create the embedded log {self._log}"
            return
        self._stream.connect(create=False)
        self._is_connected = True
        login = self._settings.kafka.security_protocol
        yield "ok", f"{self._log}" if self._log else f"Kafka at {self._settings.broker} ({login})"

    def _recorded(self) -> _Said:
        if self._stream.transport.end_offsets(self._topics.journal).get(0):
            self._ledger = self._stream.recorded()
            yield "ok", f"{self._topics.stream} exists, so its recorded settings hold"
        else:
            yield "ok", f"{self._topics.stream} is new, so a worker will record these settings"

    def _rights(self) -> _Said:
        rights = rights_of(self._role, self._topics, self._has_results)
        resources = dict.fromkeys(each for some in rights.values() for each in some)
        granted = {each: self._stream.transport.operations(each) for each in resources}
        self._hidden = {r.name for r, has in granted.items() if r.kind == "topic" and has == set()}
        is_whole = True
        for operation, needed in rights.items():
            told = {each: has for each in needed if (has := granted[each]) is not None}
            if lacking := [each for each, has in told.items() if operation not in has]:
                is_whole = False
                yield "FAILED", f"allow this login {operation} on {', '.join(map(str, lacking))}"
        if untold := [str(each) for each, has in granted.items() if has is None]:
            yield "skipped", f"the broker does not tell the rights on {', '.join(untold)}"
        elif is_whole:
            yield "ok", f"this login has the rights of the role {self._role}"

    def _topic_settings(self) -> _Said:
        transport, topics = self._stream.transport, self._topics
        rights = rights_of(self._role, topics, self._has_results).values()
        specs = topics.specs(*(each.name for some in rights for each in some))
        said = list[tuple[Level, str]]()
        existing, new = list[str](), list[str]()
        if self._hidden:
            yield "skipped", f"this login may not see {', '.join(sorted(self._hidden))}"
        for spec in (each for each in specs if each.name not in self._hidden):
            try:
                exists = bool(transport.partitions(spec.name))
                if self._role == "worker" or not spec.journal:  # the others do not check it
                    said += [("warning", risk) for risk in transport.review_topic(spec)]
                elif not exists:
                    raise InputError(f"there is no {spec.name} yet: start a worker first")
                (existing if exists else new).append(spec.name)
            except AskwiseError as error:
                said.append(("FAILED", str(error)))
        if existing:
            yield "ok", f"in place: {', '.join(existing)}"
        if new:
            yield "ok", f"can be created: {', '.join(new)}"
        yield from dict.fromkeys(said)

    def _model(self) -> _Said:
        if self._ledger.revision:
            config = self._ledger.config
        elif self._settings.labels:
            config = revised(self._ledger, self._settings.stream_changes())
        else:
            yield "skipped", "give the first worker's flags, such as --labels a,b,c"
            return
        untaught = Ledger()
        untaught.fold(0, 0, Configured(1, config))
        training_job(None, build_pipeline(config, allowed_modules(self._settings)), untaught)()
        embedding = f" and embedding {config.embedding}" if config.embedding else ""
        yield "ok", f"{config.model} loads, with strategy {config.strategy}{embedding}"

    def _formats(self) -> _Said:
        check_formats(self._settings)
        if decoder := self._settings.decoder:
            yield "ok", f"the decoder {decoder} loads"
        if registry := self._settings.schema_registry:
            probe = Record(self._topics.instances, 0, 0, 0, None, _UNUSED_SCHEMA)
            try:
                RecordReader(self._settings).read(probe)
            except Rejected as error:
                if error.reason != "unknown_schema":
                    raise
            yield "ok", f"the schema registry at {registry} answers"

    def _sizes(self) -> _Said:
        transport, topics = self._stream.transport, self._topics
        most, limits = self._settings.max_instance_bytes, {}
        for topic in topics.journal, topics.queries, topics.predictions:
            allowed = transport.operations(Resource("topic", topic))
            if (allowed is None or "DescribeConfigs" in allowed) and transport.partitions(topic):
                limits[topic] = transport.max_record_bytes(topic)
        if not limits:
            yield "skipped", "the topics do not exist yet, or this login may not read their limits"
            return
        config = self._ledger.config if self._ledger.revision else self._settings.stream_config
        partitions = len(transport.partitions(topics.instances)) or topics.partitions
        rooms = {topic: room_within(limit, config, partitions) for topic, limit in limits.items()}
        if tight := {topic: room for topic, room in rooms.items() if room < most}:
            for topic, room in tight.items():
                advice = f"raise max.message.bytes of {topic}, or lower max_instance_bytes"
                text = f"an instance of over {max(room, 0):,} bytes becomes a dead letter: {advice}"
                yield "warning" if room > 0 else "FAILED", text
        else:
            yield "ok", f"an instance of {most:,} bytes fits {', '.join(rooms)}"

    def _instances(self) -> _Said:
        transport, topic = self._stream.transport, self._topics.instances
        ends = transport.end_offsets(topic)
        since = {n: max(at, ends[n] - _SAMPLE) for n, at in transport.start_offsets(topic).items()}
        records = list[Record]()
        if any(at < ends[n] for n, at in since.items()):
            with closing(scan(transport, topic, since)) as latest:
                records = list(islice(latest, _SAMPLE * len(ends)))
        if not records:
            yield "skipped", f"{topic} has no records yet"
            return
        batch, faults = InstanceReader.of(self._settings).instances(records, self._ledger.width)
        text = f"the latest records of {topic} give {len(batch):,} instance(s)"
        if faults:
            text += f" and {len(faults):,} dead letter(s), such as: {faults[0].error}"
        yield "warning" if faults or not len(batch) else "ok", text


def _run(name: str, check: Callable[[], _Said]) -> Iterator[Finding]:
    try:
        for level, text in check():
            yield Finding(name, level, text)
    except AskwiseError as error:
        yield Finding(name, "FAILED", str(error))
