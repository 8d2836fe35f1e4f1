"""The settings that askwise wants of a Kafka topic, and those that a journal cannot do without."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from askwise.service.settings.topics import TopicSpec

COPIES = 3
CLOCK, IN_SYNC = "message.timestamp.type", "min.insync.replicas"
MESSAGE_BYTES, UNCLEAN = "max.message.bytes", "unclean.leader.election.enable"
JOURNAL = {
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "cleanup.policy": "delete",
    CLOCK: "LogAppendTime",
}
DELETION = "the broker may delete its entries, which are the stream's answers and budget"
_ROOMY = 4 * 1024 * 1024  # for other producers' large batches
_ENDLESS = 10**15  # milliseconds or bytes, for brokers that take no -1


def wanted(spec: TopicSpec, copies: int) -> dict[str, str]:
    # With three copies, an acknowledged record is on two brokers, and one may be down.
    settings = {MESSAGE_BYTES: str(_ROOMY), IN_SYNC: "2" if copies >= COPIES else "1"}
    if spec.journal:
        return settings | {UNCLEAN: "false"} | JOURNAL
    return settings | {CLOCK: JOURNAL[CLOCK]} if spec.append_time else settings


def with_ever_fewer(settings: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Every subset, since a policy may demand one setting and forbid another, and name neither."""
    for count in range(len(settings) + 1):
        for left_out in combinations(settings, count):
            yield {name: value for name, value in settings.items() if name not in left_out}


def journal_faults(actual: Mapping[str, str]) -> str:
    """Empty if a topic with these settings can be a journal."""
    unmet = [name for name in JOURNAL if not _is_met(name, actual.get(name))]
    faults = [f"{n} is {actual.get(n, 'not reported')} and must be {JOURNAL[n]}" for n in unmet]
    harm = "a writer's clock could overspend the budget" if unmet == [CLOCK] else DELETION
    return f"{'; '.join(faults)}. Otherwise {harm}" if faults else ""


def _is_met(name: str, value: str | None) -> bool:
    return value == JOURNAL[name] or bool(value and value.isdecimal() and int(value) >= _ENDLESS)
