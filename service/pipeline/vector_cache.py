"""Embeddings on disk, by a hash of their text. Losing them costs time, never data."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np

from askwise.models.features import Floats
from askwise.service.pipeline.embedding import Embed, text_key

log = logging.getLogger(__name__)

_PROBE = "A model is known by its vector for this sentence, whatever its name."


class VectorCache:
    def __init__(self, path: Path) -> None:
        self._path, self._model, self._has_warned = path, b"", False

    def around(self, embed: Embed) -> Embed:
        """The same function, for which no text costs twice. Another model's vectors are dropped."""
        probe = embed([_PROBE])[0]
        self._model = self._saved([_PROBE]).get(_PROBE, probe[:0]).tobytes()
        before = np.frombuffer(self._model, np.float32)
        if before.shape != probe.shape or not np.allclose(before, probe, atol=1e-4):
            self.remove()
            self._save({_PROBE: probe})
            self._model = probe.tobytes()
        return partial(self._embedded, embed, self._model)

    def keep_only(self, texts: Iterable[str]) -> None:
        """Overwrites the other texts' vectors."""
        if not self._path.exists():
            return
        wanted = {text_key(_PROBE), *map(text_key, texts)}
        try:
            with self._opened() as db:
                keys = [
                    row for row in db.execute("SELECT key FROM vectors") if row[0] not in wanted
                ]
                db.executemany("DELETE FROM vectors WHERE key = ?", keys)
        except sqlite3.Error:
            self.remove()

    def remove(self) -> None:
        for path in self._path, Path(f"{self._path}-journal"):
            path.unlink(missing_ok=True)

    def _embedded(self, embed: Embed, model: bytes, texts: Sequence[str]) -> Floats:
        if model != self._model:  # it still serves while its successor is trained
            return embed(texts)
        vectors = self._saved(texts)
        if new := [text for text in dict.fromkeys(texts) if text not in vectors]:
            self._save(made := dict(zip(new, embed(new), strict=True)))
            vectors |= made
        return np.array([vectors[text] for text in texts])

    def _saved(self, texts: Sequence[str]) -> dict[str, Floats]:
        found = {}
        with suppress(sqlite3.Error), self._opened() as db:
            for text in texts:
                query = "SELECT vector FROM vectors WHERE key = ?"
                if row := db.execute(query, [text_key(text)]).fetchone():
                    found[text] = np.frombuffer(row[0], np.float32)
        return found

    def _save(self, vectors: dict[str, Floats]) -> None:
        rows = [(text_key(text), vector.tobytes()) for text, vector in vectors.items()]
        try:
            with self._opened() as db:
                db.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            if not self._has_warned:
                log.warning("embeddings cannot be kept in %s: %s", self._path, error)
            self._has_warned = True

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as db, db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            yield db
