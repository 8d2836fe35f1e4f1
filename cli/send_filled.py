"""`askwise send --labelled` of a file from `askwise export --pending`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from typer import echo

from askwise.cli.send_corrections import correction_notes
from askwise.cli.wording import counted
from askwise.service.errors import InputError, quoted
from askwise.service.operations.filled_sheet import Filled
from askwise.service.operations.pending_answers import SENT, Fate, send_filled, sort_out
from askwise.service.operations.pending_tasks import NUMBERED
from askwise.service.operations.send import SendPlan
from askwise.service.operations.waiting_answers import with_all_answers
from askwise.service.settings import Settings, Topics
from askwise.service.transports import connect

_NOTES = {
    Fate.REPLACES: "Replaced {} given under the same name, or with no name",
    Fate.KNOWN: "Left out {} that the stream has already",
    Fate.OUTDATED: "Left out {} that the same annotator has revised since",
    Fate.ERASED: "Left out {} for erased instances",
    Fate.RETIRED: "Left out {} on retired labels alone",
    Fate.OWN_OPINION: "Warning: left out {} where another person's opinion is wanted",
}


def send_answers(
    file: Path, rows: Sequence[Filled | None], settings: Settings, plan: SendPlan
) -> None:
    """Nothing is sent unless every row can be read."""
    if plan.rate or plan.limit or plan.shuffle:
        raise InputError(f"{file} holds answers to queries: drop --rate, --limit and --shuffle")
    signed = _signed([row for row in rows if row], plan.annotator or None)
    with connect(settings, create=False) as transport:
        ledger, _ = with_all_answers(transport, settings)
        fates = sort_out(file, signed, ledger, plan.overrule)
        sent = sorted((row for fate in SENT for row in fates[fate]), key=lambda row: row.key.round)
        checks = list(send_filled(transport, settings, sent, plan.overrule))
    skips = sum(row.verdict is None for row in sent)
    summary = f"Sent {counted(len(sent) - skips, 'answer')}"
    summary += f" and {counted(skips, 'skip')}" if skips else ""
    summary += f" to {Topics.of(settings).labels} on {settings.broker}"
    if untouched := len(rows) - len(signed):
        summary += f"; left out {counted(untouched, 'untouched row')}"
    echo(f"{summary}.")
    for note in [*_notes(fates), *(line for check in checks for line in correction_notes(check))]:
        echo(note, err=True)


def _signed(rows: list[Filled], annotator: str | None) -> list[Filled]:
    """The flag names who has no name in the file, or a lone Label Studio user with a number."""
    numbered = {row.annotator for row in rows if (row.annotator or "").startswith(NUMBERED)}
    unnamed = {None, *numbered} if annotator and len(numbered) == 1 else {None}
    return [row._replace(annotator=annotator) if row.annotator in unnamed else row for row in rows]


def _notes(fates: Mapping[Fate, Sequence[Filled]]) -> Iterator[str]:
    for fate, note in _NOTES.items():
        if rows := fates[fate]:
            first = f"{quoted(rows[0].key.id)} on line {rows[0].line}"
            yield f"{note.format(counted(len(rows), 'answer'))}, such as {first}."
    if fates[Fate.OWN_OPINION]:
        yield "If someone else gave them, name that person in --annotator or the annotator column."
