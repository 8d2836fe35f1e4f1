"""Running a trained model over a file's rows, to label them or to be scored on them."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice, starmap
from pathlib import Path
from typing import Any

from askwise.models.base import Prediction
from askwise.models.distilled import DistilledModel
from askwise.models.features.hashing import folded
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance, Json, check_width, is_same
from askwise.service.core.prediction.final import final_labels
from askwise.service.core.reports.evaluation import Predicted, evaluation
from askwise.service.core.state.examples import Example
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement
from askwise.service.core.training import Trained
from askwise.service.errors import InputError, Rejected
from askwise.service.files.columns.names import PROBABILITY_PREFIX, PROVENANCE_PREFIX, is_ours
from askwise.service.files.table import Added, Row, Table, fault
from askwise.service.files.writing import give_back, is_nested, write_lines, written_columns
from askwise.service.serialization.write import named_rows, predicted_with_unsure
from askwise.service.storage.output import Kind, Output

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 2048
_UNSURE = PROVENANCE_PREFIX + "unsure"  # so that it is no feature when the file is read again
_NESTED = ("labels", "probabilities", "unsure", "provenance")


def predictions_for(table: Table) -> Kind:
    """A column that is neither the input's nor ours makes a file the user's."""
    known = {*table.original.names, "id", "text", "features", "meta", *_NESTED}

    def matches(path: Path) -> bool:
        names = [name for name in written_columns(path) if name not in known - {"probabilities"}]
        ours = [name.replace("askwise:", "") for name in names]
        is_whole = all(name in _NESTED or is_ours(name) for name in ours)
        return is_whole and any(name.startswith("probabilit") for name in ours)

    return Kind("an earlier output of `askwise predict` with this file's columns", matches)


class KeptAnswers:
    """Finds the answers for one file's rows, and counts what it found."""

    def __init__(self, ledger: Ledger, trained: Trained, top: int) -> None:
        self._examples, self._trained, self._top = ledger.examples.by_id, trained, top
        self._by_people = ledger.by_people
        self.answered = 0  # rows with an answer
        self.contradicted = 0  # those of them for which the model says otherwise
        self.same_id_only = 0  # rows with an answered instance's id, but not its content

    def rows(
        self, instances: list[Instance], written: Mapping[int, Judgement], keep: bool = True
    ) -> list[Json]:
        """Predictions. With `keep` they have the final labels, and `provenance`."""
        batch, trained = Batch.of(instances), self._trained
        prediction, unsure = predicted_with_unsure(batch, trained)
        examples = {at: found for at, each in enumerate(instances) if (found := self._of(each))}
        final = final_labels(prediction, trained.labels, trained.decider.rules, examples, written)
        self.answered += len(examples)
        self.contradicted += int((final.labels != prediction.decisions).any(axis=1).sum())
        names = trained.labels.names
        if not keep:
            return named_rows(batch, names, prediction, unsure, self._top)
        unsure = None if unsure is None else unsure & ~final.judged
        prediction = Prediction(prediction.probabilities, final.labels)
        rows = named_rows(batch, names, prediction, unsure, self._top)
        sources, certain = final.sources.tolist(), final.judged.copy()
        for at, example in examples.items():
            if sources[at] == "answer" and not self._by_people(example).judged:
                sources[at], certain[at] = "unchecked", False
        confidence = final._replace(judged=certain).confidence(prediction.probabilities)
        each = zip(rows, sources, final.judged, confidence.round(5).tolist(), strict=True)
        for row, source, judged, sure in each:
            answered = [] if source == "model" else list(compress(names, judged))
            row["provenance"] = {"source": source, "answered": answered, "confidence": sure}
        return rows

    def _of(self, instance: Instance) -> Example | None:
        example = self._examples.get(instance.id)
        if example is None or not example.consensus.judged & self._trained.labels.every:
            return None
        # Many files number their rows 1, 2, 3, so an id alone does not tell whose row it is.
        if not is_same(example.instance, instance):
            self.same_id_only += 1
            return None
        return example


def predict_file(
    table: Table, ledger: Ledger, trained: Trained, out: Output | None, top: int, keep_answers: bool
) -> tuple[int, int, KeptAnswers]:
    """Returns how many rows were labelled, how many cells got a guard, and the answers' share.

    For an `out`, the table is opened with `give_back`.
    """
    if keep_answers and isinstance(trained.model, DistilledModel):
        raise InputError("--keep-answers needs the answers, and a model without data has none")
    is_flat = out is not None and not is_nested(out)
    answers = KeptAnswers(ledger, trained, len(trained.labels.names) if is_flat else top)
    columns, count = label_columns(trained, keep_answers), 0

    def predicted() -> Iterator[tuple[list[Row], list[Json]]]:
        nonlocal count
        for rows, instances in _batches(table, ledger, trained):
            count += len(rows)
            yield rows, answers.rows(instances, {}, keep_answers)

    if out is None:
        write_lines(None, (row for _, batch in predicted() for row in batch))
        return count, 0, answers
    batches = (
        Added(rows, table.original.take(rows), label_cells(ours, columns, is_flat))
        for rows, ours in predicted()
    )
    changed = give_back(out, table, columns, batches)
    return count, changed, answers


def evaluate_file(table: Table, models: Sequence[tuple[Ledger, Trained]]) -> Json:
    """Scores one model, or compares two. It holds the file in memory."""
    rows = list(table.rows)
    if all(row.labels is None for row in rows):
        raise InputError(f"no row of {table.path} has labels; --label-columns names their columns")
    if any(name.startswith(PROBABILITY_PREFIX) for name, _ in table.columns):
        log.warning("%s holds a model's labels, which count as the truth here", table.path)

    def predicted(ledger: Ledger, trained: Trained) -> Predicted:
        batches = _batches(replace(table, rows=iter(rows)), ledger, trained)
        return Predicted.of(ledger, trained, (Batch.of(each) for _, each in batches))

    return evaluation([table.judged(row) for row in rows], *starmap(predicted, models))


def label_columns(trained: Trained, keep_answers: bool) -> dict[str, type]:
    """The columns of a table that `label_cells` fills."""
    provenance = {"source": str, "answered": str, "confidence": float} if keep_answers else {}
    return {
        "labels": str,
        **({_UNSURE: str} if trained.decider.unsure_odds else {}),
        **{PROVENANCE_PREFIX + name: kind for name, kind in provenance.items()},
        **{PROBABILITY_PREFIX + name: float for name in trained.labels.names},
    }


def label_cells(
    rows: Sequence[Json], columns: Iterable[str], is_flat: bool
) -> dict[str, list[Any]]:
    """By column: those of `label_columns`, or else the fields that they stand for."""

    def place(column: str) -> tuple[str, str]:
        field, _, name = ("unsure" if column == _UNSURE else column).partition(":")
        return field.replace("probability", "probabilities"), name

    places = {column: place(column) for column in columns}
    if not is_flat:
        fields = dict.fromkeys(field for field, _ in places.values())
        return {field: [row.get(field) for row in rows] for field in fields}
    cells = {}
    for column, (field, name) in places.items():
        found = [row.get(field, {}).get(name) if name else row.get(field) for row in rows]
        cells[column] = ["|".join(each) if isinstance(each, list) else each for each in found]
    return cells


def _batches(
    table: Table, ledger: Ledger, trained: Trained
) -> Iterator[tuple[list[Row], list[Instance]]]:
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
        yield rows, instances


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
