"""The open queries as one file, for people to answer away from the stream."""

from pathlib import Path

from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.queries import Round
from askwise.service.core.state.revisions import texts_at
from askwise.service.errors import InputError, quoted
from askwise.service.files.options import ReadOptions
from askwise.service.operations.pending_files import read_filled, write_sheet, write_tasks
from askwise.service.serialization.queries import QueryFields, may_answer
from askwise.service.serialization.write import query_fields
from askwise.service.storage.output import Kind, Output

SUFFIXES = (".csv", ".xlsx", ".json")
_QUERIES = Kind(
    "an earlier export of queries", lambda path: read_filled(path, ReadOptions()) is not None
)


def export_pending(
    ledger: Ledger, path: Path, stream: str, annotator: str | None, force: bool = False
) -> int:
    """Oldest first, and only those that `annotator` may answer. Returns how many."""
    queries = [_as_of_now(query, ledger) for query in ledger.pending.values()]
    queries = [query for query in queries if annotator is None or may_answer(query, annotator)]
    if not queries:
        return 0
    output = Output(path, _QUERIES, force)
    if not force:
        _check_nothing_is_lost(ledger, path)
    if path.suffix.lower() == ".json":
        write_tasks(output, queries, ledger.revision, stream)
    else:
        descriptions = queries[0].get("label_descriptions", {})
        labels = {name: descriptions.get(name, "") for name in ledger.labels.current.names}
        write_sheet(output, queries, labels, ledger.revision, annotator)
    return len(queries)


def _as_of_now(query: Round, ledger: Ledger) -> QueryFields:
    """One file has one set of labels, whichever its queries were asked with."""
    fields, labels = query_fields(query, ledger), ledger.labels
    suggested = labels.current.named(labels.numbers(fields["suggested"], query.asked.revision))
    now = {"label_set": list(labels.current.names), "suggested": suggested}
    return fields | now | texts_at(ledger, ledger.revision)


def _check_nothing_is_lost(ledger: Ledger, path: Path) -> None:
    advice = "send it with `askwise send --labelled` first, or choose another name"
    rows = read_filled(path, ReadOptions()) or []
    for id_, round_ in (row.key for row in rows if row):
        query, past = ledger.pending.get(id_), ledger.erased.past_rounds(id_)
        is_open = query is not None and query.asked.round + past == round_
        if is_open or (round_ > past and id_ not in ledger.examples.by_id):
            cause = f"holds answers that were not sent, such as for {quoted(id_)}"
            raise InputError(f"{path} {cause}; {advice}")
