"""askwise erase, askwise retract and askwise compact"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, echo

from askwise.cli import options
from askwise.cli.console import Yes, counted, progress_bar, require_consent
from askwise.cli.loading import warn_of_budget
from askwise.service.errors import InputError, did_you_mean, quoted

if TYPE_CHECKING:
    from askwise.service.core.state.entries import Answered
    from askwise.service.core.state.ledger import Ledger
    from askwise.service.operations.taking_back import Plan
    from askwise.service.settings import Topics
    from askwise.service.transports.base import Transport


_IDS_SHOWN = 10
_ANNOTATORS_SHOWN = 10
_UNITS = {"day": 86_400_000, "hour": 3_600_000, "minute": 60_000, "second": 1000}


@options.on_stream
def erase(
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="Instances' ids.")] = None,
    meta: Annotated[
        list[str] | None,
        Option(metavar="FIELD=VALUE", help="Those with this in `meta`. Repeat it, and all hold."),
    ] = None,
    allow_again: Annotated[
        bool, Option("--allow-again", help="Let the ids be used for what is sent from now on.")
    ] = False,
    yes: Yes = False,
    *,
    open_stream: options.OpenStream,
) -> None:
    """Make a stream forget instances, with their queries and answers. This cannot be undone."""
    from askwise.service.core.instance import read_id
    from askwise.service.labelling.embeddings import forget_erased_embeddings
    from askwise.service.labelling.folder import instances_in_file
    from askwise.service.operations.taking_back import (
        erase_ids,
        ids_with_meta,
        readmit_ids,
        with_wordings,
        withdraw_results,
    )
    from askwise.service.worker.snapshots import remove_local_snapshots

    named, wanted = list(map(read_id, ids or ())), _conditions(meta or ())
    if not named and not wanted:
        raise BadParameter("give ids, or --meta FIELD=VALUE")
    with open_stream() as stream:
        transport, settings, journal = stream.transport, stream.settings, stream.journal
        with progress_bar("Reading the stream") as update:
            journal.catch_up(update)
            held = transport, settings, journal.ledger
            found = ids_with_meta(*held, wanted, instances_in_file(*held)) if wanted else []
            every = with_wordings(*held, [*named, *found], instances_in_file(*held))
        if wanted and not found:
            cause = "no instance in the journal or the topics has that in its `meta`"
            raise InputError(f"{cause}, so nothing was changed")
        new = [id_ for id_ in every if not journal.ledger.erased.bars(id_)]
        if already := len(every) - len(new):
            echo(f"Erased already: {counted(already, 'id')}.")
        if new:
            echo("\n".join(_erasure_plan(journal.ledger, new)))
            require_consent("Erase them for good?", yes)
            erase_ids(journal, new)
            remove_local_snapshots(settings)
            echo(f"Erased {counted(len(new), 'id')}. The budget is not refunded.")
            echo("The broker holds their bytes until you run `askwise compact`.")
        forget_erased_embeddings(transport, settings, journal)
        withdraw_results(transport, stream.topics, journal.ledger, every)
        if allow_again:
            readmit_ids(journal, every)
            echo(f"{counted(len(every), 'id')} can be used for what is sent from now on.")


def _conditions(pairs: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for field, equals, value in (pair.partition("=") for pair in pairs):
        if not (field and equals):
            raise BadParameter(f"--meta {quoted(field + equals + value)} must be FIELD=VALUE")
        if found.setdefault(field, value) != value:
            raise BadParameter(f"--meta names {quoted(field)} twice; erase one value at a time")
    return found


def _erasure_plan(ledger: "Ledger", ids: Sequence[str]) -> Iterator[str]:
    from askwise.service.operations.taking_back import loss_of

    loss = loss_of(ledger, ids)
    queries, answers = counted(loss.queries, "query", "queries"), counted(loss.answers, "answer")
    yield f"To erase: {counted(len(ids), 'id')}, with {queries} and {answers}."
    for id_ in ids[:_IDS_SHOWN]:
        instance = ledger.instance_of(id_)
        what = quoted(instance.text) if instance and instance.text else "in the journal"
        yield f"  {quoted(id_)}: {what if instance else 'not asked for or answered so far'}"
    if len(ids) > _IDS_SHOWN:
        yield f"  and {len(ids) - _IDS_SHOWN:,} more"


@options.on_stream
def retract(
    annotator: Annotated[
        list[str] | None, Option(metavar="NAME", help='Whose answers; "" for those with no name.')
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="From a time (2026-03-01T14:00), or 2h ago (2h).")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Before this time.")] = None,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="ID", help="The answers for this instance.")
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Put retracted answers back.")] = False,
    again: Annotated[
        bool, Option("--ask-again", help="Ask for what is left unanswered, as the budget allows.")
    ] = False,
    yes: Yes = False,
    *,
    open_stream: options.OpenStream,
) -> None:
    """Take the answers that meet every condition out of the model and the exports."""
    from askwise.service.core.state.taking_back import retraction_of
    from askwise.service.operations.taking_back import Retraction, ask_again

    if not (annotator or since or until or ids or undo):
        raise BadParameter("give --annotator, --since, --until or --id")
    if undo and again:
        raise BadParameter("--ask-again does not go with --undo")
    entry = retraction_of(annotator, _time("--since", since), _time("--until", until), ids, undo)
    with open_stream() as stream:
        with progress_bar("Reading the journal") as update:
            plan = Retraction(stream.transport, stream.settings, entry, update)
        if plan.refusal:
            echo(f"Answers that no worker has recorded yet may be missed: {plan.refusal}", err=True)
        for each in annotator or ():
            if each and each not in plan.annotators:
                hint = did_you_mean(each, [known for known in plan.annotators if known])
                raise InputError(f"no answer is by {quoted(each)}{hint}")
        if not plan.answers:
            echo(
                f"No {'retracted' if undo else 'standing'} answer matches, so nothing was changed."
            )
            return
        echo("\n".join(_retraction_plan("put back" if undo else "retract", plan.answers)))
        require_consent("Put them back?" if undo else "Retract them?", yes)
        changed = counted(plan.carry_out(stream.journal), "answer")
        echo(f"Put back {changed}." if undo else f"Retracted {changed}; --undo puts them back.")
        if again:
            waiting = counted(ask_again(stream.journal, plan.answers), "instance")
            echo(f"{waiting} will be asked for again as the budget allows.")
            warn_of_budget(stream)


def _time(flag: str, given: str | None) -> float | None:
    from askwise.service.core.state.settings import seconds

    if given is None:
        return None
    try:
        ago = seconds(given) if given[-1:] in "smhd" else None
        if isinstance(ago, float):
            return time.time() - ago
        return datetime.fromisoformat(given).timestamp()
    except (ValueError, OverflowError, OSError):
        forms = "2026-03-01, 2026-03-01T14:00, 2026-03-01T13:00Z or, for so long ago, 90m, 2h or 7d"
        raise BadParameter(f"{flag} {quoted(given)} is not a time: write {forms}") from None


def _retraction_plan(verb: str, answers: Sequence["Answered"]) -> Iterator[str]:
    from askwise.service.serialization.write import rfc3339

    instances = counted(len({each.id for each in answers}), "instance")
    times = [each.source.timestamp for each in answers]
    yield f"To {verb}: {counted(len(answers), 'answer')} for {instances},"
    yield f"given from {rfc3339(min(times))} to {rfc3339(max(times))}."
    counts = Counter(each.annotator for each in answers)
    for annotator, count in counts.most_common(_ANNOTATORS_SHOWN):
        yield f"  {count:,} by {quoted(annotator) if annotator else 'no named annotator'}"
    if len(counts) > _ANNOTATORS_SHOWN:
        yield f"  and those of {counted(len(counts) - _ANNOTATORS_SHOWN, 'more annotator')}"


@options.on_stream
def compact(
    yes: Yes = False,
    *,
    open_stream: options.OpenStream,
) -> None:
    """Remove the bytes of erased instances from the broker. Workers can keep running."""
    from askwise.service.labelling.embeddings import forget_erased_embeddings
    from askwise.service.operations.taking_back import compact_stream, plan_compaction
    from askwise.service.worker.snapshots import remove_local_snapshots

    with open_stream() as stream:
        transport, settings, topics = stream.transport, stream.settings, stream.topics
        with progress_bar("Reading the stream") as bar:
            plan = plan_compaction(transport, settings, bar)
        print(*_intentions(plan, topics, transport.can_rewrite), sep="\n")
        require_consent("Compact it?", yes)
        with progress_bar("Compacting") as bar:
            compact_stream(transport, settings, bar)
        remove_local_snapshots(settings)
        forget_erased_embeddings(transport, settings, stream.journal)
        print(f"Compacted stream {settings.name!r}.")
        if not transport.can_rewrite:
            print(*_what_is_left(plan, topics, transport), sep="\n")
    if plan.erased:
        print("Earlier backups, exports and saved models are yours to delete.")


def _intentions(plan: "Plan", topics: "Topics", can_rewrite: bool) -> Iterator[str]:
    yield f"Stream {topics.stream!r} has {counted(plan.erased, 'erased id')}. Compacting will:"
    yield (
        f"  replace the {counted(plan.records, 'record')} of {topics.journal} by the "
        f"{plan.entries:,} that count"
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
