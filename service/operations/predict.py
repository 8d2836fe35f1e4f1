"""Running a trained model over a file's rows, to label them or to be scored on them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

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
from askwise.service.files.columns.names import PROBABILITY_PREFIX, PROVENANCE_PREFIX
from askwise.service.files.table import Table, fault
from askwise.service.files.writing import output_format, write_lines, write_table, written_columns
from askwise.service.serialization.write import named_rows, predicted_with_unsure
from askwise.service.storage.output import Kind, Output

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 2048
_UNSURE = PROVENANCE_PREFIX + "unsure"  # so that it is no feature when the file is read again


def _is_predictions(path: Path) -> bool:
    """A column that the user has added makes it theirs."""
    names, ours = written_columns(path), ("probabilit", "provenance")
    others = {name for name in names if not name.startswith(ours)}
    has_probabilities = any(name.startswith(ours[0]) for name in names)
    return has_probabilities and others - {"text", "meta", "unsure"} == {"id", "labels"}


PREDICTIONS = Kind("an earlier output of `askwise predict`", _is_predictions)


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
) -> tuple[int, KeptAnswers]:
    """Returns how many rows were labelled, and how they compare with the answers."""
    if keep_answers and isinstance(trained.model, DistilledModel):
        raise InputError("--keep-answers needs the answers, and a model without data has none")
    as_lines = out is None or output_format(out.path) == "jsonl"
    answers = KeptAnswers(ledger, trained, top if as_lines else len(trained.labels.names))
    count = 0

    def rows() -> Iterator[Json]:
        nonlocal count
        for instances in _batches(table, ledger, trained):
            count += len(instances)
            rows = answers.rows(instances, {}, keep_answers)
            for instance, row in zip(instances, rows, strict=True):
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


def evaluate_file(table: Table, models: Sequence[tuple[Ledger, Trained]]) -> Json:
    """Scores one model, or compares two. It holds the file in memory."""
    rows = list(table.rows)
    if all(row.labels is None for row in rows):
        raise InputError(f"no row of {table.path} has labels; --label-columns names their columns")
    if any(name.startswith(PROBABILITY_PREFIX) for name, _ in table.columns):
        log.warning("%s holds a model's labels, which count as the truth here", table.path)
    predicted = (
        Predicted.of(*each, map(Batch.of, _batches(replace(table, rows=iter(rows)), *each)))
        for each in models
    )
    return evaluation([table.judged(row) for row in rows], *predicted)


def label_columns(trained: Trained, keep_answers: bool) -> dict[str, type]:
    """The columns of a table that `label_cells` fills."""
    provenance = {"source": str, "answered": str, "confidence": float} if keep_answers else {}
    return {
        "labels": str,
        **({_UNSURE: str} if trained.decider.unsure_odds else {}),
        **{PROVENANCE_PREFIX + name: kind for name, kind in provenance.items()},
        **{PROBABILITY_PREFIX + name: float for name in trained.labels.names},
    }


def label_cells(row: Json) -> Json:
    cells = {PROBABILITY_PREFIX + name: p for name, p in row["probabilities"].items()}
    if provenance := row.get("provenance"):
        cells |= {PROVENANCE_PREFIX + name: value for name, value in provenance.items()}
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
