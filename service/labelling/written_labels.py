"""The labels that a row of the file already has."""

from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import did_you_mean, quoted
from askwise.service.files.table import Row, Table, fault

ANNOTATOR = "file"


def written_labels(row: Row, table: Table, ledger: Ledger) -> tuple[dict[str, bool], bool]:
    """Whether each label that the row judges applies, and whether the stream has that already."""
    labels, written = ledger.labels.current, row.labels or ()
    if row.labels is None:
        return {}, True
    if isinstance(written, dict):
        said = written
    else:
        said = dict.fromkeys(table.label_names or labels.names, False)
        said |= dict.fromkeys(written, True)
    judged = {}
    for name, applies in said.items():
        number = label_number(name, ledger)
        if number is None:
            hint = did_you_mean(name, labels.names)
            cause = f"the label {quoted(name)} is not in --labels{hint}"
            raise fault(table.path, row.line, cause)
        if number in labels.every:
            judged[labels.names[labels.columns[number]]] = applies
    example = ledger.examples.by_id.get(row.id)
    if example is None or ANNOTATOR not in example.heard:
        return judged, False
    recorded = labels.judged(example.heard[ANNOTATOR].judgement)
    # A list of tags says nothing of a label that was added after the list was learned.
    is_list = isinstance(written, list) and not table.label_names
    if is_list and judged == dict.fromkeys(judged, False) | recorded:
        return recorded, True
    return judged, judged == recorded


def label_number(name: str, ledger: Ledger) -> int | None:
    """The file may still use a name that the stream has changed or retired."""
    found = (ledger.labels.number(name, revision) for revision in reversed(ledger.labels.revisions))
    return next((number for number in found if number is not None), None)
