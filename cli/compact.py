"""askwise compact"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from askwise.cli import options
from askwise.cli.confirming import Yes, require_consent
from askwise.cli.progress import progress_bar
from askwise.cli.wording import counted

if TYPE_CHECKING:
    from askwise.service.operations.compact import Plan
    from askwise.service.settings import Topics
    from askwise.service.transports.base import Transport

_UNITS = {"day": 86_400_000, "hour": 3_600_000, "minute": 60_000, "second": 1000}


def compact(
    yes: Yes = False,
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """Remove the bytes of erased instances from the broker. Workers can keep running."""
    from askwise.service.operations.compact import compact_stream, plan_compaction
    from askwise.service.settings import Topics, load_settings
    from askwise.service.transports import connect
    from askwise.service.worker.snapshots import remove_local_snapshots

    settings = load_settings(config, name=name, broker=broker)
    topics = Topics.of(settings)
    with connect(settings, create=False) as transport:
        with progress_bar("Reading the stream") as bar:
            plan = plan_compaction(transport, settings, bar)
        print(*_intentions(plan, topics, transport.can_rewrite), sep="\n")
        require_consent("Compact it?", yes)
        with progress_bar("Compacting") as bar:
            compact_stream(transport, settings, bar)
        remove_local_snapshots(settings)
        print(f"Compacted stream {settings.name!r}.")
        if not transport.can_rewrite:
            print(*_what_is_left(plan, topics, transport), sep="\n")
    if plan.erased:
        print("Earlier backups, exports and saved models are yours to delete.")


def _intentions(plan: "Plan", topics: "Topics", can_rewrite: bool) -> Iterator[str]:
    yield f"Stream {topics.stream!r} has {counted(plan.erased, 'erased id')}. Compacting will:"
    yield (
        f"  replace the {counted(plan.records, 'record')} of {topics.journal} by the "
        f"{plan.entries:,} that count, after which askwise 0.1.0 cannot read it"
    )
    if can_rewrite:
        for topic, count in plan.copies.items():
            if readable := count - plan.unreadable.get(topic, 0):
                yield f"  take the erased instances out of {counted(readable, 'record')} of {topic}"
        yield from (f"  empty {each}" for each in unreadable_records(plan.unreadable))
        yield "  rebuild the log's file, so that it keeps no deleted byte"
    yield "  delete this machine's snapshots of the stream"
    if plan.ids_unknown:
        yield ids_unknown_warning(topics.instances)


def unreadable_records(counts: Mapping[str, int]) -> Iterator[str]:
    for topic, count in counts.items():
        cause = "that cannot be read, and may hold other instances as well as erased ones"
        yield f"{counted(count, 'record')} of {topic} {cause}"


def ids_unknown_warning(topic: str) -> str:
    return (
        f"Warning: no instance in {topic} has an id where these settings look, so erased ones are "
        "not found there, and stay. Give the workers' --config, with their id_field or format."
    )


def _what_is_left(plan: "Plan", topics: "Topics", transport: "Transport") -> Iterator[str]:
    yield (
        f"The old records of {topics.journal} can no longer be read. Kafka frees a segment of "
        "the topic within minutes once all its records are deleted, but the last of the old "
        "records share a segment with the new ones."
    )
    if journal := transport.retention(topics.journal):
        yield (
            f"That segment takes writes for {_spelled(journal.segment_milliseconds)} (segment.ms), "
            f"or up to {journal.segment_bytes:,} bytes. To free it, compact again after that."
        )
    if plan.copies:
        yield "Kafka cannot rewrite records, so these topics still hold copies:"
    elif plan.erased and not plan.ids_unknown:
        yield "No other topic of the stream has a readable copy of an erased instance."
    for topic, count in plan.copies.items():
        retention = transport.retention(topic)
        if retention is None:
            until = "until its retention deletes them"
        elif retention.milliseconds is None:
            until = "for ever, unless you set its retention.ms"
        else:
            until = (
                f"for {_spelled(retention.milliseconds)} (retention.ms) after the last write to "
                f"their segment, which takes writes for {_spelled(retention.segment_milliseconds)}"
            )
        yield f"  {topic}: {counted(count, 'record')}, kept {until}"


def _spelled(milliseconds: int) -> str:
    unit = next((unit for unit, size in _UNITS.items() if milliseconds >= 2 * size), "second")
    return counted(-(-milliseconds // _UNITS[unit]), unit)
