"""Setting up the stream of one file: how its rows are read, and what its journal records."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from askwise.service.core.state.budget import Share, Total, parse_limit
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError
from askwise.service.files import ReadOptions, open_table
from askwise.service.files.columns.names import PROVENANCE_PREFIX
from askwise.service.files.formats.json import is_standard
from askwise.service.labelling.folder import Folder
from askwise.service.labelling.written_labels import label_number
from askwise.service.operations.configure import keep_answers, reconfigure
from askwise.service.settings import Settings, Topics
from askwise.service.settings.topics import TopicSpec
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import Transport

# A file's rows are sent in a random order, so a change in them over time would be a false alarm.
_DEFAULTS = {"budget": ("300",), "max_pending": 4, "drift": False}
_HOW_RECORDS_ARE_READ = (
    *("id_field", "text_fields", "feature_fields", "meta_fields", "id_from"),
    *("only_where", "skip_where", "decoder", "schema_registry", "start_from"),
)
_SOURCE_COLUMNS = (f"{PROVENANCE_PREFIX}source", "provenance.source")


def in_folder(settings: Settings, folder: Folder) -> Settings:
    """For a worker that is alone with its log, and is handed rows in askwise's own fields."""
    defaults = {
        name: Settings.model_fields[name].get_default(call_default_factory=True)
        for name in _HOW_RECORDS_ARE_READ
    }
    return settings.model_copy(
        update={
            "broker": str(folder.log),
            "snapshot_dir": str(folder.path),
            "partitions": 1,
            "session_timeout": 1.0,  # how long a sitting that was killed holds up the next
            "pool_size": 1,
            "predictions": False,
            **defaults,
        }
    )


def for_backlog(file: Path, reading: ReadOptions) -> ReadOptions:
    """In a file that is yet to be labelled, an empty label cell does not mean that none applies."""
    records: list[dict[str, Any]] = []
    with open_table(file, replace(reading, on_open=None, on_record=records.append)) as table:
        next(table.rows)
    provenance = records[0].get("provenance") if records else None
    if any(name in _SOURCE_COLUMNS for name, _ in table.columns) or (
        isinstance(provenance, dict) and "source" in provenance
    ):
        cause = "holds a model's labels, which would be learned as answers"
        raise InputError(f"{file} {cause}; label the file that it was made from")
    # askwise's own JSON has no empty cells, and the flag would have it read as a table.
    if reading.empty_label or (table.format in ("json", "jsonl") and is_standard(records)):
        return reading
    return replace(reading, empty_label="unjudged")


def without_shares(settings: Settings, file: Path, reading: ReadOptions) -> Settings:
    """A share saves up for only `max_pending` queries, so it becomes a total of the file's rows."""
    limits = [parse_limit(each) for each in settings.stream_changes().get("budget", ())]
    if not any(isinstance(limit, Share) for limit in limits):
        return settings
    with open_table(file, replace(reading, on_open=None)) as table:
        rows = sum(1 for _ in table.rows)
    totals = [Total(limit.of(rows)) if isinstance(limit, Share) else limit for limit in limits]
    return settings.model_copy(update={"budget": tuple(map(str, totals))})


def record_settings(
    transport: Transport,
    settings: Settings,
    flags: Collection[str],
    given_before: Sequence[str] = (),
) -> dict[str, tuple[Any, Any]]:
    """The first sitting records all its settings, and a later one its flags. Returns the latter.

    `given_before` are the labels as an earlier sitting's command last gave them.
    """
    topics = Topics.of(settings)
    transport.ensure_topics([*topics.specs(), TopicSpec(topics.rows)])
    with closing(Journal(transport, topics.journal)) as journal:
        journal.catch_up()
        ledger = journal.ledger
        if not ledger.revision:
            reconfigure(journal, settings.model_copy(update=_DEFAULTS | settings.stream_changes()))
            return {}
        # The same command again must not undo what was done to the labels in other ways.
        given_before = given_before or ledger.labels.revisions[1].names
        if settings.labels == tuple(given_before):
            flags = set(flags) - {"labels"}
        elif "labels" in flags:
            labels = _next_labels(ledger, settings.labels, given_before)
            settings = settings.model_copy(update={"labels": labels})
        if "labels" in flags:
            keep_answers(transport, settings, ledger)
        changes = reconfigure(journal, settings, flags)
    if shares := [limit for limit in ledger.account.limits if isinstance(limit, Share)]:
        cause = f"`askwise configure` has set a budget of {shares[0]}"
        raise InputError(f"{cause}; give --budget here, where a share is of the file's rows")
    return changes


def _next_labels(ledger: Ledger, given: Sequence[str], before: Sequence[str]) -> tuple[str, ...]:
    """A renamed label keeps its new name, and one that was added in another way stays."""
    labels, numbers = ledger.labels.current, [label_number(name, ledger) for name in given]
    present = dict(zip(labels.numbers, labels.names, strict=True))
    names = [
        name if label_key(name) in labels.by_key or number is None else present.get(number, name)
        for name, number in zip(given, numbers, strict=True)
    ]
    named = {*numbers, *(label_number(name, ledger) for name in before)}
    return tuple(dict.fromkeys([*names, *(present[n] for n in present if n not in named)]))
