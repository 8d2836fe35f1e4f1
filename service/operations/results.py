"""Exporting a stream's results, and following them as they come."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from askwise.service.core.state.ledger import Ledger
from askwise.service.files.columns.names import LABEL_PREFIX
from askwise.service.files.writing import is_nested, write_lines, write_table, written_columns
from askwise.service.serialization.results import read_results
from askwise.service.storage.output import Kind, Output
from askwise.service.transports.base import Record, Transport
from askwise.service.transports.reading import Tail, scan
from askwise.service.transports.retry import Retry

_FIELDS = {"id": str, "source": str, "revision": int, "partial": int, "meta": str}
_IDLE_SECONDS = 0.2


def _is_export(path: Path) -> bool:
    names = {name for name in written_columns(path) if not name.startswith(LABEL_PREFIX)}
    return {"source", "revision"} <= names <= {*_FIELDS, "labels"}


RESULTS = Kind("an earlier export of results", _is_export)


def export_results(transport: Transport, topic: str, ledger: Ledger, output: Output | None) -> int:
    """The highest revision of each id that is not erased. Returns how many."""
    latest: dict[str, tuple[int, bytes | None]] = {}
    with closing(scan(transport, topic)) as records:
        for result, record in read_results(records, ledger):
            if result.id not in latest or result.revision >= latest[result.id][0]:
                value = None if result.source == "erased" else record.value
                latest[result.id] = result.revision, value
    values = [value for _, value in latest.values() if value]

    def rows() -> Iterator[dict[str, object]]:
        """Under the present names, since a renamed label does not revise the model's results."""
        for row in map(from_json, values):
            numbers = (ledger.labels.latest_number(name) for name in row["labels"])
            known = frozenset(number for number in numbers if number is not None)
            yield row | {"labels": ledger.labels.current.named(known)}

    if output is None or is_nested(output):
        write_lines(output, rows())
    else:
        names = ledger.labels.current.names
        columns = _FIELDS | {LABEL_PREFIX + name: int for name in names}
        write_table(output, columns, (_flat(row, names) for row in rows()))
    return len(values)


def _flat(row: dict[str, Any], names: Iterable[str]) -> dict[str, object]:
    meta = None if row.get("meta") is None else to_json(row["meta"]).decode()
    cells = {LABEL_PREFIX + name: int(name in row["labels"]) for name in names}
    return row | cells | {"partial": int(row.get("partial", False)), "meta": meta}


def follow_results(transport: Transport, topic: str, ledger: Ledger, retry: Retry) -> None:
    """Prints the topic from its beginning for ever, but no revision that is outdated already."""
    highest: dict[str, int] = {}  # without revision 0, so it does not grow with every instance

    def show(records: Iterable[Record]) -> None:
        for result, record in read_results(records, ledger):
            if result.revision > highest.get(result.id, -1):
                sys.stdout.buffer.write((record.value or b"") + b"\n")
                if result.revision:
                    highest[result.id] = result.revision
        sys.stdout.buffer.flush()

    with closing(Tail(transport, topic)) as tail:
        while not retry.stop.wait(_IDLE_SECONDS):
            retry.run(lambda: show(tail.read()))
            retry.recover()
