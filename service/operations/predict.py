"""Labelling a file's rows with a trained model."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from askwise.models.distilled import DistilledModel
from askwise.models.features.words import folded
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance, Json, check_width
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained
from askwise.service.errors import InputError, Rejected
from askwise.service.files.columns.names import PROBABILITY_PREFIX, PROVENANCE_PREFIX
from askwise.service.files.table import Table, fault
from askwise.service.files.writing import output_format, write_lines, write_table, written_columns
from askwise.service.operations.kept_answers import KeptAnswers
from askwise.service.serialization.write import prediction_rows
from askwise.service.storage.output import Kind, Output

_ROWS_AT_ONCE = 2048
_UNSURE = PROVENANCE_PREFIX + "unsure"  # so that it is no feature when the file is read again


def _is_predictions(path: Path) -> bool:
    """A column that the user has added makes it theirs."""
    names, ours = written_columns(path), ("probabilit", "provenance")
    others = {name for name in names if not name.startswith(ours)}
    has_probabilities = any(name.startswith(ours[0]) for name in names)
    return has_probabilities and others - {"text", "meta", "unsure"} == {"id", "labels"}


PREDICTIONS = Kind("an earlier output of `askwise predict`", _is_predictions)


def predict_file(
    table: Table, ledger: Ledger, trained: Trained, out: Output | None, top: int, keep_answers: bool
) -> tuple[int, KeptAnswers]:
    """Returns how many rows were labelled, and how they compare with the answers."""
    names, answers, count = trained.labels.names, KeptAnswers(ledger), 0
    if keep_answers and isinstance(trained.model, DistilledModel):
        raise InputError("--keep-answers needs the answers, and a model without data has none")
    as_lines = out is None or output_format(out.path) == "jsonl"

    def rows() -> Iterator[Json]:
        nonlocal count
        shown = top if as_lines else len(names)
        for instances in _batches(table, ledger, trained):
            count += len(instances)
            predictions = prediction_rows(Batch.of(instances), trained, shown)
            for instance, predicted in zip(instances, predictions, strict=True):
                merged = answers.merged(instance, predicted)  # it counts, whether kept or not
                row = merged if keep_answers else predicted
                yield (
                    row
                    if as_lines
                    else {"id": row["id"], "text": instance.text, **label_cells(row)}
                )

    if as_lines or out is None:
        write_lines(out, rows())
    else:
        write_table(out, {"id": str, "text": str, **label_columns(trained, keep_answers)}, rows())
    return count, answers


def label_columns(trained: Trained, keep_answers: bool) -> dict[str, type]:
    """The columns of a table that `label_cells` fills."""
    provenance = ("source", "answered") if keep_answers else ()
    return {
        "labels": str,
        **({_UNSURE: str} if trained.decider.unsure_odds else {}),
        **{PROVENANCE_PREFIX + name: str for name in provenance},
        **{PROBABILITY_PREFIX + name: float for name in trained.labels.names},
    }


def label_cells(row: Json) -> Json:
    cells = {PROBABILITY_PREFIX + name: p for name, p in row["probabilities"].items()}
    if provenance := row.get("provenance"):
        cells[PROVENANCE_PREFIX + "source"] = provenance["source"]
        cells[PROVENANCE_PREFIX + "answered"] = "|".join(provenance["answered"])
    if "unsure" in row:
        cells[_UNSURE] = "|".join(row["unsure"])
    return {"labels": "|".join(row["labels"]), **cells}


def _batches(table: Table, ledger: Ledger, trained: Trained) -> Iterator[list[Instance]]:
    width, first = ledger.width, True
    while rows := list(islice(table.rows, _ROWS_AT_ONCE)):
        instances = []
        for row in rows:
            try:
                instances.append(Instance.from_json(row.instance))
                check_width(instances[-1].width, width)
            except Rejected as error:
                raise fault(table.path, row.line, error) from None
            width = width or instances[-1].width
        if first:
            check_alike(instances, ledger, trained, str(table.path))
        first = False
        yield instances


def check_alike(instances: list[Instance], ledger: Ledger, trained: Trained, path: str) -> None:
    """With nothing in common, every row would silently get the commonest labels."""
    if isinstance(trained.model, DistilledModel):
        if not trained.model.recognises(Batch.of(instances).features):
            raise InputError(f"{path} has none of the features that the model has learned from")
        return
    learned = [example.instance for example in islice(ledger.examples.by_id.values(), 4096)]
    theirs, ours = _fields(instances), _fields(learned)
    if ours and not theirs & ours:
        has, needs = (", ".join(sorted(fields)[:5]) for fields in (theirs, ours))
        raise InputError(f"{path} has {has}, but the model has learned from {needs}")


def _fields(instances: list[Instance]) -> set[str]:
    found: set[str] = set()
    for each in instances:
        if each.text is not None:
            found.add("text")
        if isinstance(each.features, dict):
            found.update(repr(folded(name)) for name in each.features)
        elif each.features is not None:
            found.add("a vector of numbers")
    return found
