"""The rows that are to be labelled, and the bounded part of them that is scored."""

from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from askwise.models.base import Prediction
from askwise.models.features import Features, Floats, Ints
from askwise.service.core.batch import Batch, Rows
from askwise.service.core.finishing.sample import draw
from askwise.service.core.poison import predict_around_refusals
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained

_FEWEST_ROWS, _ROWS, _CELLS = 2000, 20_000, 2_000_000
_ROWS_AN_ANSWER = 8
_ROWS_AT_ONCE = 4096


class Frame(NamedTuple):
    batch: Batch
    copies: Floats
    chances: Floats  # of each row to be here


class File:
    """`copies` has the number of each of the distinct `rows`, and `place` finds one by its id."""

    def __init__(self, rows: Rows, copies: Ints, place: Callable[[str], int | None]) -> None:
        self.rows, self.copies, self._place = rows, copies, place
        self._known: dict[str, int] = {}
        self._whole: Batch | None = None

    def copies_of(self, ledger: Ledger) -> Mapping[str, int]:
        """For each id that the ledger knows or has known, how often it stands in the file."""
        known = self._known
        for id_ in (ledger.examples.by_id.keys() | ledger.queries.first) - known.keys():
            place = self._place(id_)
            known[id_] = 0 if place is None else int(self.copies[place])
        return known

    def frame(self, ledger: Ledger, salt: int, answers: int, omit: Callable[[str], bool]) -> Frame:
        """All rows of a small file. Of a large one, a sample that favours those with copies."""
        size = max(_FEWEST_ROWS, min(_ROWS, _CELLS // len(ledger.config.labels)))
        size = max(size, min(_ROWS_AN_ANSWER * answers, 3 * size))
        places: Ints = np.arange(len(self.copies))
        chances: Floats = np.ones(len(places))
        if len(places) <= size:
            batch = self._whole = self._whole or self.rows.take(places)
        else:
            lots = np.random.default_rng([ledger.config.seed, salt, *b"frame"]).random(len(places))
            places, chances = draw(self.copies.astype(float), lots, size)
            batch = self.rows.take(places)
        kept = np.flatnonzero([not (omit(id_) or ledger.erased.bars(id_)) for id_ in batch.ids])
        return Frame(batch.take(kept), self.copies[places[kept]].astype(float), chances[kept])


def lots_of(ids: Sequence[str], seed: int, salt: int) -> Floats:
    """A number from 0 to 1 for each id, so that a row keeps its turn when others come or go."""
    start = f"check {seed} {salt} ".encode()
    digests = b"".join(blake2b(start + id_.encode(), digest_size=8).digest() for id_ in ids)
    return np.asarray((np.frombuffer(digests, "<u8") + 1.0) / 2.0**64)


def scored(trained: Trained, batch: Batch) -> Prediction:
    """With the model's own decisions. A row that it refuses is given no label."""
    labels = len(trained.labels.names)
    probabilities = np.zeros((len(batch), labels), np.float32)
    decisions = probabilities > 0

    def predict(features: Features) -> Prediction:
        return trained.model.predict(trained.pipeline.extend(features))

    for start in range(0, len(batch), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(batch)))
        part, _ = predict_around_refusals(predict, batch.features.take(rows), labels)
        probabilities[rows], decisions[rows] = part.probabilities, part.decisions
    return Prediction(np.nan_to_num(probabilities).clip(0, 1), decisions)
