"""askwise send"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from askwise.cli import file_options, options
from askwise.cli.progress import progress_bar
from askwise.cli.send_corrections import correction_notes
from askwise.cli.wording import counted
from askwise.service.errors import AskwiseError

if TYPE_CHECKING:
    from askwise.service.files import OnProgress, ReadOptions, Table
    from askwise.service.operations.corrections import CorrectionCheck
    from askwise.service.operations.send import Sender, SendPlan
    from askwise.service.settings import Settings
    from askwise.service.transports.base import Transport


@file_options.reads_files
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
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Publish a file's rows as instances, or as answered examples."""
    from askwise.service.files import open_table
    from askwise.service.operations.pending_files import read_filled, refuse_as_table
    from askwise.service.operations.send import Sender, SendPlan
    from askwise.service.operations.send_warning import BudgetCheck
    from askwise.service.settings import Topics, load_settings
    from askwise.service.transports import connect

    settings = load_settings(config, name=name, broker=broker)
    note = file_options.journal_note(
        settings, *["no warning about the budget is given"] * (not labelled)
    )
    reading = file_options.with_stream_labels(reading, settings, note)
    reading = replace(reading, bare_ids=labelled, on_record=refuse_as_table)
    plan = SendPlan(labelled, annotator, batch_size, rate, limit, shuffle, seed, overrule, arrow)
    if labelled and (filled := read_filled(file, reading)) is not None:
        from askwise.cli.send_filled import send_answers

        send_answers(file, filled, settings, plan)
        return
    with (
        progress_bar(f"Sending {file.name}") as update,
        # With a limit, the bar follows the rows sent and not the bytes read.
        open_table(file, reading, None if limit else update) as table,
        connect(settings) as transport,
    ):
        topics = Topics.of(settings)
        corrections = _corrections(transport, settings, plan)
        sender = Sender(transport, topics, plan, *([corrections.see] if corrections else []))
        check = None if labelled or rate else BudgetCheck(transport, topics, note)
        try:
            _send_counting(sender, table, update)
        finally:  # the rows before a bad one were sent too
            for line in correction_notes(corrections) if corrections and sender.sent else ():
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
