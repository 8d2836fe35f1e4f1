"""Kafka's topics: making them, checking them, and asking how far they reach."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from askwise.service.errors import printable
from askwise.service.settings.rights import Resource
from askwise.service.settings.topics import TopicSpec
from askwise.service.transports.base import AccessDenied, BrokerRefusal, Position, Retention
from askwise.service.transports.kafka.client import Cluster
from askwise.service.transports.kafka.internals import (
    forget_controller,
    forget_coordinators,
    group_operations,
    live_brokers,
    require_stable_offsets,
)
from askwise.service.transports.kafka.topic_settings import (
    CLOCK,
    COPIES,
    DELETION,
    IN_SYNC,
    JOURNAL,
    MESSAGE_BYTES,
    UNCLEAN,
    journal_faults,
    wanted,
    with_ever_fewer,
)

log = logging.getLogger(__name__)

_DEFAULT_MESSAGE_BYTES = 1_000_000
_PARTITIONS_MAX_AGE = 2.0
_BY_POLICY = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)


class _NewTopic(NamedTuple):
    """In a form that the broker has said it would take."""

    request: dict[str, object]
    refused: list[str]  # a warning for the settings that it lacks


class Admin:
    """It has connections of its own, so no question waits behind a consumer's long poll."""

    def __init__(self, cluster: Cluster, replication_factor: int | None) -> None:
        self._cluster = cluster
        self._replication_factor = replication_factor
        self._client = require_stable_offsets(cluster.open(KafkaAdminClient))
        self._recent: dict[str, tuple[float, list[int]]] = {}

    def ensure_topics(self, specs: Sequence[TopicSpec]) -> None:
        for spec in specs:
            self._recent.pop(spec.name, None)  # here, one that has vanished is simply made again
        if missing := [spec for spec in specs if not self.partitions(spec.name)]:
            new = {spec.name: self._negotiate(spec) for spec in missing}  # all, before any is made
            requests = {name: topic.request for name, topic in new.items()}
            self._cluster.retried("create topics", lambda: self._create(requests), "Create")
            for refusal in dict.fromkeys(each for topic in new.values() for each in topic.refused):
                log.warning("%s", refusal)
        for spec in specs:
            self._await_leaders(spec.name)
            for risk in self._risks(spec):
                log.warning("%s", risk)

    def review_topic(self, spec: TopicSpec) -> list[str]:
        if not self.partitions(spec.name):
            return self._negotiate(spec).refused
        return self._risks(spec)

    def operations(self, resource: Resource) -> set[str] | None:
        """Kafka tells them from 2.3 on, also for what does not exist yet."""

        def ask() -> list[str] | None:
            if resource.kind == "group":
                return group_operations(self._client, resource.name)
            (found,) = self._client.describe_topics([resource.name])
            if found["error_code"] == errors.TopicAuthorizationFailedError.errno:
                return []
            return found.get("authorized_operations") or None

        names = self._cluster.retried(f"describe {resource}", ask)
        return None if names is None else {name.title().replace("_", "") for name in names}

    def partitions(self, topic: str) -> list[int]:
        found = self._cluster.retried(f"describe topic {topic}", lambda: self._describe(topic))
        self._recent[topic] = (time.monotonic(), found)
        return list(found)

    def topic_id(self, topic: str) -> str:
        """Kafka has them from 2.8 on."""

        def describe() -> str:
            (found,) = self._client.describe_topics([topic])
            if found["error_code"]:
                raise errors.for_code(found["error_code"])(topic)
            return str(found.get("topic_id") or "")

        return self._cluster.retried(f"describe topic {topic}", describe)

    def offsets(self, topic: str, *, end: bool) -> dict[int, int]:
        asked_at, numbers = self._recent.get(topic, (0.0, []))
        if not numbers or time.monotonic() - asked_at > _PARTITIONS_MAX_AGE:
            numbers = self.partitions(topic)
        return self._cluster.retried(
            f"read the offsets of topic {topic}", lambda: self._offsets(topic, numbers, end)
        )

    def committed(self, group: str, topic: str) -> dict[int, Position]:
        found = self._cluster.retried(
            f"read the offsets of group {group}", lambda: self._group_offsets(group)
        )
        return {
            place.partition: Position(at.offset, at.metadata or "")
            for place, at in found.items()
            if place.topic == topic and at.offset >= 0
        }

    def message_bytes(self, topic: str) -> int:
        """The topic's limit on a batch, or Kafka's default if we may not read it."""
        return int(self._configuration(topic).get(MESSAGE_BYTES, _DEFAULT_MESSAGE_BYTES))

    def delete_before(self, topic: str, offsets: Mapping[int, int]) -> None:
        places = {TopicPartition(topic, number): offset for number, offset in offsets.items()}
        self._cluster.retried(
            f"delete records of topic {topic}", lambda: self._client.delete_records(places)
        )

    def retention(self, topic: str) -> Retention | None:
        """Also None if the broker does not tell us the topic's settings."""
        actual = self._configuration(topic)
        if not actual.keys() >= {"retention.ms", "cleanup.policy", "segment.ms", "segment.bytes"}:
            return None
        age = int(actual["retention.ms"])
        by_age = age >= 0 and "delete" in actual["cleanup.policy"]
        segment = int(actual["segment.ms"]), int(actual["segment.bytes"])
        return Retention(age if by_age else None, *segment)

    def close(self) -> None:
        self._client.close()

    def _describe(self, topic: str) -> list[int]:
        (found,) = self._client.describe_topics([topic])
        error = errors.for_code(found["error_code"])
        if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
            raise error(topic)
        if not found["partitions"] and self._recent.get(topic, (0.0, []))[1]:
            # A broker that has just started knows no topic for a moment.
            raise errors.UnknownTopicOrPartitionError(f"{topic} has vanished")
        return sorted(partition["partition_index"] for partition in found["partitions"])

    def _offsets(self, topic: str, numbers: Sequence[int], end: bool) -> dict[int, int]:
        which = OffsetSpec.LATEST if end else OffsetSpec.EARLIEST
        found = self._client.list_partition_offsets(
            {TopicPartition(topic, number): which for number in numbers}
        )
        return {place.partition: at.offset for place, at in sorted(found.items())}

    def _group_offsets(self, group: str) -> Any:
        forget_coordinators(self._client)
        return self._client.list_group_offsets(group)[group]

    def _negotiate(self, spec: TopicSpec) -> _NewTopic:
        """Only the controller knows the brokers that are down, so it says how many copies fit."""

        def ask() -> _NewTopic:
            forget_controller(self._client)
            for copies in () if self._replication_factor else range(COPIES, 1, -1):
                with suppress(errors.InvalidReplicationFactorError):
                    return self._most_that_is_taken(spec, copies)
            return self._most_that_is_taken(spec, self._replication_factor or 1)

        try:
            return self._cluster.retried("create topics", ask, "Create")
        except AccessDenied as error:
            advice = "Or have an administrator create it: see `askwise doctor --print-setup`"
            raise AccessDenied(f"{error}. {advice}") from error

    def _most_that_is_taken(self, spec: TopicSpec, copies: int) -> _NewTopic:
        settings, partitions = wanted(spec, copies), 1 if spec.journal else spec.partitions
        first = None
        for taken in with_ever_fewer(settings):
            request = {"num_partitions": partitions, "replication_factor": copies, "configs": taken}
            try:
                (result,) = self._create({spec.name: request}, validate_only=True)
                break
            except _BY_POLICY as error:
                first = first or printable(str(error.args[0]))[:300]
        else:
            raise BrokerRefusal(
                f"the broker takes no topic with {partitions} partition(s) and {copies} replica(s) "
                f"({first}). Set partitions or replication_factor to suit it, or have an "
                "administrator create the topics: see `askwise doctor --print-setup`"
            )
        if result["error_code"]:  # another process has just made it
            return _NewTopic(request, [])
        refused = {name: f"{name}={settings[name]}" for name in settings if name not in taken}
        # The broker's default may do. It tells what the topic would have from Kafka 2.4 on.
        faults = journal_faults(taken | _values(result.get("configs") or {}))
        if spec.journal and faults and (needed := [refused[n] for n in JOURNAL if n in refused]):
            raise BrokerRefusal(
                f"the broker refuses {', '.join(needed)} for the journal {spec.name}, where "
                f"{faults}. Ask an administrator to allow it for this topic"
            )
        warning = "the broker refuses {} for new topics, so they get its default"
        return _NewTopic(request, [warning.format(each) for each in refused.values()])

    def _create(self, requests: Mapping[str, object], validate_only: bool = False) -> Any:
        reply = self._client.create_topics(requests, None, validate_only, raise_errors=False)
        for result in reply["topics"]:
            error = errors.for_code(result["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(f"{result['name']}: {result.get('error_message') or error.description}")
        return reply["topics"]

    def _await_leaders(self, topic: str) -> None:
        def probe() -> None:
            numbers = self._describe(topic)
            if not self._offsets(topic, numbers, end=True):
                raise errors.UnknownTopicOrPartitionError(topic)
            self._recent[topic] = (time.monotonic(), numbers)

        self._cluster.retried(f"reach the leaders of topic {topic}", probe)

    def _configuration(self, topic: str) -> Mapping[str, str]:
        """Empty if we may not read it, or the broker has no such request."""

        def describe() -> dict[str, str]:
            with suppress(errors.UnsupportedVersionError):
                resource = ConfigResource("topic", topic)
                found = self._client.describe_configs([resource], config_filter="all")
                return _values(found["topic"][topic])
            return {}

        return self._cluster.retried(f"read the settings of topic {topic}", describe)

    def _risks(self, spec: TopicSpec) -> list[str]:
        """Refuses an unsafe journal."""
        if spec.journal:
            return self._check_journal(spec.name)
        if spec.append_time and self._configuration(spec.name).get(CLOCK) == "CreateTime":
            return [
                f"topic {spec.name} has {CLOCK}=CreateTime, so a writer whose clock is wrong can "
                f"put corrections and erasures out of order: set it to {JOURNAL[CLOCK]}"
            ]
        return []

    def _check_journal(self, topic: str) -> list[str]:
        if (count := len(self.partitions(topic))) != 1:
            raise BrokerRefusal(f"the journal {topic} has {count} partitions, and must have 1")
        actual = self._configuration(topic)
        if not actual:
            raise BrokerRefusal(
                f"the journal {topic} cannot be checked, so {DELETION}: allow DescribeConfigs on "
                "it. A broker that lacks that request cannot hold a journal"
            )
        if faults := journal_faults(actual):
            raise BrokerRefusal(f"the journal {topic} is not safe: {faults}")
        return [
            f"the journal {topic} can lose entries when a broker fails: {risk}"
            for risk in self._replication_risks(topic, actual)
        ]

    def _replication_risks(self, topic: str, actual: Mapping[str, str]) -> Iterator[str]:
        if actual.get(UNCLEAN) == "true":
            yield f"{UNCLEAN} is true; set it to false"
        copies = self._cluster.retried(f"describe topic {topic}", lambda: self._copies(topic))
        if copies >= COPIES:
            if actual.get(IN_SYNC) == "1":
                yield "min.insync.replicas is 1; set it to 2"
        elif copies != self._replication_factor and max(copies, live_brokers(self._client)) > 1:
            yield (
                f"it has {copies} of the {COPIES} replicas that it should have; add replicas and "
                f"set min.insync.replicas to 2, or accept this with replication_factor = {copies}"
            )

    def _copies(self, topic: str) -> int:
        (found,) = self._client.describe_topics([topic])
        if not found["partitions"]:
            raise errors.UnknownTopicOrPartitionError(topic)
        return len(found["partitions"][0]["replica_nodes"])


def _values(configs: Mapping[str, Any]) -> dict[str, str]:
    return {name: entry["value"] for name, entry in configs.items() if entry["value"] is not None}
