"""Running a trained model over a file's rows, to label them or to be scored on them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice, starmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from askwise.models.base import Prediction
from askwise.models.distilled import DistilledModel
from askwise.models.features import Bools, Floats
from askwise.models.features.hashing import folded
from askwise.models.kernel import KernelModel
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance, Json, is_same, read_vector
from askwise.service.core.prediction.final import final_labels
from askwise.service.core.reports.evaluation import Predicted, evaluation
from askwise.service.core.state.examples import Example
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement
from askwise.service.core.training import Trained, named_where
from askwise.service.errors import InputError
from askwise.service.files.columns.names import PROBABILITY_PREFIX, PROVENANCE_PREFIX, is_ours
from askwise.service.files.table import Added, Cells, Row, Table
from askwise.service.files.writing import give_back, is_nested, write_texts, written_columns
from askwise.service.operations.parallel import on_every_core
from askwise.service.serialization.predictions import prediction_texts
from askwise.service.serialization.write import predicted_with_unsure
from askwise.service.storage.output import Kind, Output

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 2048
_BATCHES_ALONE = 4  # a smaller file does not repay the start of more processes
_UNSURE = PROVENANCE_PREFIX + "unsure"  # so that it is no feature when the file is read again
_NESTED = ("labels", "unsure", "provenance", "probabilities")


def predictions_for(table: Table) -> Kind:
    """A column that is neither the input's nor ours makes a file the user's."""
    known = {*table.original.names, "id", "text", "features", "meta", *_NESTED}

    def matches(path: Path) -> bool:
        names = [name for name in written_columns(path) if name not in known - {"probabilities"}]
        ours = [name.replace("askwise:", "") for name in names]
        is_whole = all(name in _NESTED or is_ours(name) for name in ours)
        return is_whole and any(name.startswith("probabilit") for name in ours)

    return Kind("an earlier output of `askwise predict` with this file's columns", matches)


class Scored(NamedTuple):
    prediction: Prediction
    unsure: Bools | None
    faults: list[str]  # for the log


def scored(trained: Trained, instances: Sequence[Json]) -> Scored:
    faults: list[str] = []
    return Scored(*predicted_with_unsure(_batch(instances), trained, faults.append), faults)


class Labelled(NamedTuple):
    """Some rows' labels, in arrays until the shape of the output is known."""

    instances: Sequence[Json]
    names: Sequence[str]
    prediction: Prediction
    unsure: Bools | None
    provenance: Mapping[str, list[Any]]  # by field; empty unless answers are kept

    def texts(self, top: int) -> list[bytes]:
        """In JSON, as the predictions topic has them."""
        ids = [each["id"] for each in self.instances]
        metas = [each.get("meta") for each in self.instances]
        rows = zip(*self.provenance.values(), strict=True)
        provenance = [dict(zip(self.provenance, row, strict=True)) for row in rows]
        more = {"provenance": provenance} if provenance else {}
        return prediction_texts(ids, metas, self.names, self.prediction, self.unsure, top, more)

    def fields(self, top: int) -> dict[str, Cells]:
        """What the records of a JSON file gain."""
        rows = list(map(from_json, self.texts(top)))
        return {name: [row[name] for row in rows] for name in _NESTED if name in rows[0]}

    def cells(self) -> dict[str, Cells]:
        """What a table gains, in the order of `label_columns`."""
        probabilities = self.prediction.probabilities
        chosen = {"labels": self.prediction.decisions, _UNSURE: self.unsure}
        cells: dict[str, Cells] = {
            name: list(map("|".join, named_where(where, probabilities, self.names)))
            for name, where in chosen.items()
            if where is not None
        }
        for name, column in self.provenance.items():
            joined = list(map("|".join, column)) if name == "answered" else column
            cells[PROVENANCE_PREFIX + name] = joined
        for name, shares in zip(self.names, probabilities.T.astype(float).round(5), strict=True):
            cells[PROBABILITY_PREFIX + name] = _with_gaps(shares)
        return cells


def _with_gaps(numbers: Floats) -> Cells:
    is_finite = np.isfinite(numbers)
    return numbers if is_finite.all() else np.where(is_finite, numbers, np.array(None)).tolist()


class KeptAnswers:
    """Finds the answers for one file's rows, and counts what it found."""

    def __init__(self, ledger: Ledger, trained: Trained) -> None:
        self._examples, self._trained = ledger.examples.by_id, trained
        self._by_people = ledger.by_people
        self.answered = 0  # rows with an answer
        self.contradicted = 0  # those of them for which the model says otherwise
        self.same_id_only = 0  # rows with an answered instance's id, but not its content

    def label(
        self,
        instances: Sequence[Json],
        scores: Scored,
        written: Mapping[int, Judgement],
        keep: bool = True,
    ) -> Labelled:
        """With `keep` they have the final labels, and provenance."""
        (prediction, unsure, faults), trained = scores, self._trained
        for each_fault in faults:
            log.warning("%s", each_fault)
        known = [(at, each) for at, each in enumerate(instances) if each["id"] in self._examples]
        examples = {at: found for at, each in known if (found := self._of(each))}
        final = final_labels(prediction, trained.labels, trained.decider.rules, examples, written)
        self.answered += len(examples)
        self.contradicted += int((final.labels != prediction.decisions).any(axis=1).sum())
        names = trained.labels.names
        if not keep:
            return Labelled(instances, names, prediction, unsure, {})
        unsure = None if unsure is None else unsure & ~final.judged
        prediction = Prediction(prediction.probabilities, final.labels)
        sources, certain = final.sources.tolist(), final.judged.copy()
        for at, example in examples.items():
            if sources[at] == "answer" and not self._by_people(example).judged:
                sources[at], certain[at] = "unchecked", False
        confidence = final._replace(judged=certain).confidence(prediction.probabilities)
        provenance = {
            "source": sources,
            "answered": named_where(final.judged, np.zeros(final.judged.shape), names),
            "confidence": confidence.round(5).tolist(),
        }
        return Labelled(instances, names, prediction, unsure, provenance)

    def _of(self, instance: Json) -> Example | None:
        example = self._examples[instance["id"]]
        if not example.consensus.judged & self._trained.labels.every:
            return None
        # Many files number their rows 1, 2, 3, so an id alone does not tell whose row it is.
        if not is_same(example.instance, Instance.from_json(instance)):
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
    answers, count = KeptAnswers(ledger, trained), 0
    # Other models and the embeddings have threads of their own, which do not survive a fork.
    may_fork = isinstance(trained.model, KernelModel | DistilledModel)
    alone = _BATCHES_ALONE if may_fork and trained.pipeline.embedder is None else None
    batches = ((rows, [row.instance for row in rows]) for rows in _batches(table, ledger, trained))

    with closing(on_every_core(partial(scored, trained), batches, alone)) as results:

        def labelled() -> Iterator[tuple[list[Row], Labelled]]:
            nonlocal count
            for rows, scores in results:
                count += len(rows)
                yield rows, answers.label([row.instance for row in rows], scores, {}, keep_answers)

        if out is None:
            write_texts(None, (text for _, ours in labelled() for text in ours.texts(top)))
            return count, 0, answers
        is_flat = not is_nested(out)
        added = (
            Added(rows, table.original.take(rows), ours.cells() if is_flat else ours.fields(top))
            for rows, ours in labelled()
        )
        changed = give_back(out, table, label_columns(trained, keep_answers), added)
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
        instances = ([row.instance for row in each] for each in batches)
        return Predicted.of(ledger, trained, map(_batch, instances))

    return evaluation([table.judged(row) for row in rows], *starmap(predicted, models))


def label_columns(trained: Trained, keep_answers: bool) -> dict[str, type]:
    """The columns of a table that `Labelled.cells` fills."""
    provenance = {"source": str, "answered": str, "confidence": float} if keep_answers else {}
    return {
        "labels": str,
        **({_UNSURE: str} if trained.decider.unsure_odds else {}),
        **{PROVENANCE_PREFIX + name: kind for name, kind in provenance.items()},
        **{PROBABILITY_PREFIX + name: float for name in trained.labels.names},
    }


def _batches(table: Table, ledger: Ledger, trained: Trained) -> Iterator[list[Row]]:
    """The reader has checked each row, but not that it suits the model."""
    first = True
    while rows := list(islice(table.rows, _ROWS_AT_ONCE)):
        for row in rows if ledger.width else ():
            table.require_width(row, ledger.width)
        if first:
            instances = [Instance.from_json(row.instance) for row in rows]
            check_alike(instances, ledger, trained, str(table.path))
        first = False
        yield rows


def _batch(instances: Sequence[Json]) -> Batch:
    """Of rows that a reader has checked."""
    ids = [each["id"] for each in instances]
    features, texts, metas = (
        [each.get(name) for each in instances] for name in ("features", "text", "meta")
    )
    vectors = [read_vector(each) if each and isinstance(each, list) else None for each in features]
    named = [each if isinstance(each, dict) else None for each in features]
    return Batch.of_columns(ids, vectors, named, texts, metas, np.zeros(len(ids), int))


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
