"""A file's sentence embeddings: which model makes them, in what order, and what erasure takes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from askwise.models.features import Ints
from askwise.service.core.batch import Batch, Rows, encode
from askwise.service.core.instance import Instance
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import ENGLISH, MULTILINGUAL
from askwise.service.core.training import Pipeline
from askwise.service.files import ReadOptions, open_table
from askwise.service.labelling.folder import Folder, batches_in_file
from askwise.service.pipeline.coverage import TEXTS_JUDGED, Coverage
from askwise.service.pipeline.sentences import SentenceModel
from askwise.service.pipeline.vector_cache import VectorCache
from askwise.service.settings import Settings
from askwise.service.storage.journal import Journal
from askwise.service.transports import labelling_folder
from askwise.service.transports.base import Transport

FIRST_ROWS = 256  # are embedded before the first query is chosen
_LARGEST_DRAW = 4096
_STEP_SECONDS = 0.25  # for which an answer may have to wait
_ROWS_SURVEYED, _TEXTS_TIMED = 20_000, 64


class Survey(NamedTuple):
    """Of a file's texts, before its first sitting."""

    sample: Sequence[str]
    texts: int  # estimated, for a long file
    coverage: Coverage

    @staticmethod
    def of(file: Path, reading: ReadOptions) -> "Survey":
        shares = [0.0]

        def note(done: int, total: int | None) -> None:
            shares[0] = done / total if total else 0

        with open_table(file, replace(reading, on_open=None), note) as table:
            rows = [row.instance for row in islice(table.rows, _ROWS_SURVEYED)]
            is_long = len(rows) == _ROWS_SURVEYED
            count = len(rows) / shares[0] if is_long and shares[0] else len(rows)
            count += 0 if shares[0] else sum(1 for _ in table.rows)
        drawn = Random(0).sample(rows, min(len(rows), TEXTS_JUDGED))
        texts = list(filter(None, encode(list(map(Instance.from_json, drawn))).texts))
        (coverage := Coverage()).see(texts)
        return Survey(texts, round(count * len(texts) / max(len(drawn), 1)), coverage)

    @property
    def fitting(self) -> str:
        return MULTILINGUAL if self.coverage.is_poor else ENGLISH

    def seconds(self, cache: VectorCache) -> float:
        """How long the fitting model would take for the whole file. It is fetched if need be."""
        embed, timed = cache.around(SentenceModel(self.fitting)), self.sample[:_TEXTS_TIMED]
        start = time.perf_counter()
        embed(timed)
        return (time.perf_counter() - start) * self.texts / len(timed)


class EmbeddedRows:
    """Those of the rows whose texts are embedded. They are a random sample until all are."""

    def __init__(self, rows: Rows, seed: int) -> None:
        self._rows, self._rng = rows, np.random.default_rng([seed, *b"embedding"])
        self._places: Ints = np.zeros(0, int)
        self._steps: Iterator[Batch] = iter(())
        self._at_once = 8.0
        self.done = 0

    def __len__(self) -> int:
        return len(self._places)

    def take(self, rows: Ints) -> Batch:
        return self._rows.take(self._places[rows])

    def grow(self, pipeline: Pipeline, ledger: Ledger) -> None:
        """By one short step."""
        if (batch := next(self._steps, None)) is None:
            self._steps = self._draw()
            return
        start = time.perf_counter()
        pipeline.extend(batch.without(ledger.erased.bars).features)
        speed = len(batch) / max(time.perf_counter() - start, 1e-6)
        self._at_once = min(max(_STEP_SECONDS * speed, 1), 2 * self._at_once, _LARGEST_DRAW)
        self.done += len(batch)

    def _draw(self) -> Iterator[Batch]:
        """Texts of like length go together, which is quicker, so a draw counts only once whole."""
        left = np.setdiff1d(np.arange(len(self._rows)), self._places, assume_unique=True)
        size = min(len(left), max(FIRST_ROWS, len(self)), _LARGEST_DRAW)
        batch = self._rows.take(drawn := self._rng.choice(left, size, replace=False))
        order = np.argsort([len(text) for text in batch.features.texts or [""] * size])
        while len(order):
            some, order = np.split(order, [int(self._at_once)])
            yield batch.take(some)
        self._places = np.concatenate([self._places, drawn])


def forget_erased_embeddings(transport: Transport, settings: Settings, journal: Journal) -> None:
    """If the stream is a folder's. Only the vectors of the file's other rows stay."""
    if (path := labelling_folder(transport, settings)) is None:
        return
    journal.catch_up()
    if journal.ledger.erased:
        batches = batches_in_file(transport, settings, journal.ledger)
        texts = (text for batch in batches for text in batch.features.texts)
        VectorCache(Folder(path).embeddings).keep_only(texts)
