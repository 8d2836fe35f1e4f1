"""askwise send"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from askwise.cli import file_options, options
from askwise.cli.console import counted, progress_bar
from askwise.service.errors import AskwiseError, InputError, quoted

if TYPE_CHECKING:
    from askwise.service.files import OnProgress, ReadOptions, Table
    from askwise.service.operations.corrections import CorrectionCheck
    from askwise.service.operations.pending import Fate
    from askwise.service.operations.pending_files import Filled
    from askwise.service.operations.send import Sender, SendPlan
    from askwise.service.settings import Settings
    from askwise.service.stream import Stream
    from askwise.service.transports.base import Transport


_SHOWN = 3


@file_options.reads_files
@options.on_stream
def send(
    file: file_options.File,
    labelled: Annotated[
        bool, Option("--labelled", help="Send rows with their labels, as answered examples.")
    ] = False,
    annotator: Annotated[str | None, Option(help="With --labelled: who made the labels.")] = None,
    overrule: Annotated[
        bool,
        Option("--overrule", help="With --labelled: these labels beat other annotators' answers."),
    ] = False,
    batch_size: Annotated[int, Option(min=1, help="The most instances in one record.")] = 50,
    arrow: Annotated[
        bool, Option("--arrow", help="Write Arrow records, which workers read faster than JSON.")
    ] = False,
    rate: Annotated[float | None, Option(help="The most rows a second.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Stop after this many rows.")] = None,
    shuffle: Annotated[
        bool, Option("--shuffle", help="Send in random order. Holds the file in memory.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="Fixes the order of --shuffle.")] = 0,
    *,
    reading: "ReadOptions",
    open_stream: options.OpenStream,
) -> None:
    """Publish a file's rows as instances, or as answered examples."""
    from askwise.service.files import open_table
    from askwise.service.operations.pending_files import read_filled, refuse_as_table
    from askwise.service.operations.send import BudgetCheck, Sender, SendPlan

    stream = open_stream()
    settings, topics = stream.settings, stream.topics
    note = file_options.journal_note(
        settings, *["no warning about the budget is given"] * (not labelled)
    )
    reading = file_options.with_stream_labels(reading, settings, note)
    reading = replace(reading, bare_ids=labelled, on_record=refuse_as_table)
    plan = SendPlan(labelled, annotator, batch_size, rate, limit, shuffle, seed, overrule, arrow)
    if labelled and (filled := read_filled(file, reading)) is not None:
        with stream:
            _send_answers(file, filled, stream, plan)
        return
    with (
        progress_bar(f"Sending {file.name}") as update,
        # With a limit, the bar follows the rows sent and not the bytes read.
        open_table(file, reading, None if limit else update) as table,
        stream,
    ):
        transport = stream.connect(create=True)
        corrections = _corrections(transport, settings, plan)
        sender = Sender(transport, topics, plan, *([corrections.see] if corrections else []))
        check = None if labelled or rate else BudgetCheck(transport, topics, note)
        try:
            _send_counting(sender, table, update)
        finally:  # the rows before a bad one were sent too
            for line in _correction_notes(corrections) if corrections and sender.sent else ():
                echo(line, err=True)
        warning = check and check.warning(sender.sent)
    sent = counted(sender.sent, "labelled example" if labelled else "instance")
    summary = f"Sent {sent} to {sender.topic} on {settings.broker}"
    if sender.unlabelled:
        summary += f"; left out {counted(sender.unlabelled, 'row')} without labels"
    echo(f"{summary}.")
    if warning:
        echo(f"Warning: {warning}", err=True)


def _corrections(
    transport: "Transport", settings: "Settings", plan: "SendPlan"
) -> "CorrectionCheck | None":
    if not plan.labelled:
        return None
    from askwise.service.operations.corrections import CorrectionCheck  # it loads SciPy

    return CorrectionCheck(transport, settings, plan.annotator, plan.overrule)


def _send_counting(sender: "Sender", table: "Table", update: "OnProgress") -> None:
    """However it ends, the user learns how far it got."""

    def on_sent() -> None:
        if sender.total:
            update(sender.sent, sender.total)

    try:
        sender.send(table, on_sent)
    except AskwiseError as error:
        raise type(error)(f"{error} ({counted(sender.sent, 'row')} sent before this)") from None
    except KeyboardInterrupt:
        echo(f"Stopped after {counted(sender.sent, 'row')}.", err=True)
        raise


def _send_answers(
    file: Path, rows: Sequence["Filled | None"], stream: "Stream", plan: "SendPlan"
) -> None:
    """Nothing is sent unless every row can be read."""
    from askwise.service.operations.pending import SENT, send_filled, sort_out

    if plan.rate or plan.limit or plan.shuffle:
        raise InputError(f"{file} holds answers to queries: drop --rate, --limit and --shuffle")
    signed = _signed([row for row in rows if row], plan.annotator or None)
    ledger, _ = stream.view()
    fates = sort_out(file, signed, ledger, plan.overrule)
    sent = sorted((row for fate in SENT for row in fates[fate]), key=lambda row: row.key.round)
    checks = list(send_filled(stream.transport, stream.settings, sent, plan.overrule))
    skips = sum(row.verdict is None for row in sent)
    summary = f"Sent {counted(len(sent) - skips, 'answer')}"
    summary += f" and {counted(skips, 'skip')}" if skips else ""
    summary += f" to {stream.topics.labels} on {stream.settings.broker}"
    if untouched := len(rows) - len(signed):
        summary += f"; left out {counted(untouched, 'untouched row')}"
    echo(f"{summary}.")
    for note in [*_notes(fates), *(line for check in checks for line in _correction_notes(check))]:
        echo(note, err=True)


def _signed(rows: list["Filled"], annotator: str | None) -> list["Filled"]:
    """The flag names who has no name in the file, or a lone Label Studio user with a number."""
    from askwise.service.operations.pending_files import NUMBERED

    numbered = {row.annotator for row in rows if (row.annotator or "").startswith(NUMBERED)}
    unnamed = {None, *numbered} if annotator and len(numbered) == 1 else {None}
    return [row._replace(annotator=annotator) if row.annotator in unnamed else row for row in rows]


def _notes(fates: Mapping["Fate", Sequence["Filled"]]) -> Iterator[str]:
    from askwise.service.operations.pending import Fate

    notes = {
        Fate.REPLACES: "Replaced {} given under the same name, or with no name",
        Fate.KNOWN: "Left out {} that the stream has already",
        Fate.OUTDATED: "Left out {} that the same annotator has revised since",
        Fate.ERASED: "Left out {} for erased instances",
        Fate.RETIRED: "Left out {} on retired labels alone",
        Fate.OWN_OPINION: "Warning: left out {} where another person's opinion is wanted",
    }
    for fate, note in notes.items():
        if rows := fates[fate]:
            first = f"{quoted(rows[0].key.id)} on line {rows[0].line}"
            yield f"{note.format(counted(len(rows), 'answer'))}, such as {first}."
    if fates[Fate.OWN_OPINION]:
        yield "If someone else gave them, name that person in --annotator or the annotator column."


def _correction_notes(check: "CorrectionCheck") -> Iterator[str]:
    if check.refusal:
        yield f"Note: ties with other annotators' answers could not be checked: {check.refusal}"
    if check.ties:
        yield (
            f"Warning: {counted(len(check.ties), 'row')} tied with another annotator's answer, so "
            f"these labels count as not judged: {_examples(check.ties)}."
        )
    if check.outvoted:
        rows = counted(len(check.outvoted), "row")
        yield f"Warning: {rows} lost to other annotators' answers: {_examples(check.outvoted)}."
    if check.ties or check.outvoted:
        yield "To make the file's labels count, send it again with --overrule."
    if check.reused:
        yield (
            f"Warning: a worker will refuse {counted(len(check.reused), 'row')} whose id stands "
            f"for another text or other features, such as {quoted(check.reused[0])}. A correction "
            "needs only the id and the labels; --ignore-columns leaves out the rest."
        )


def _examples(labels: Mapping[str, list[str]]) -> str:
    shown = [
        f"{quoted(id_)} on {', '.join(map(quoted, names))}"
        for id_, names in islice(labels.items(), _SHOWN)
    ]
    return "; ".join(shown + [f"and {len(labels) - _SHOWN:,} more"] * (len(labels) > _SHOWN))
