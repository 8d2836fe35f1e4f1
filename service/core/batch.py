"""Many instances at once, as arrays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from askwise.models.features import VECTOR, Features, Floats, Ints, Matrix
from askwise.models.features.features import padded
from askwise.models.features.hashing import hash_rows
from askwise.service.core.instance import Instance, Json, SparseVector


class Details(NamedTuple):
    """What an instance holds besides its id and its vector, which stand in the batch's arrays."""

    features: Json | None  # named ones
    text: str | None
    meta: Json | None
    has_vector: bool


@dataclass(frozen=True)
class _DetailColumns(Sequence[Details | None]):
    """Most rows are only predicted for, so their details are put together on demand."""

    named: Sequence[Json | None]
    texts: Sequence[str | None]
    metas: Sequence[Json | None]
    has_vector: Sequence[bool]

    def __len__(self) -> int:
        return len(self.has_vector)

    def __getitem__(self, row: Any) -> Any:
        return _details(self.named[row], self.texts[row], self.metas[row], self.has_vector[row])

    def __iter__(self) -> Iterator[Details | None]:
        return map(_details, self.named, self.texts, self.metas, self.has_vector)


def _details(named: Any, text: Any, meta: Any, has_vector: bool) -> Details | None:
    is_bare = named is None and text is None and meta is None
    return None if is_bare else Details(named, text, meta, has_vector)


@dataclass(frozen=True)
class Batch:
    """Only the rows that are asked for ever become an Instance."""

    ids: Sequence[str]
    features: Features
    partitions: Ints
    details: Sequence[Instance | Details | None]  # None for a row that is nothing but a vector

    def __len__(self) -> int:
        return len(self.ids)

    @staticmethod
    def of(instances: Sequence[Instance], partitions: Ints | None = None) -> "Batch":
        if partitions is None:
            partitions = np.zeros(len(instances), dtype=int)
        return Batch([each.id for each in instances], encode(instances), partitions, instances)

    @staticmethod
    def of_vectors(ids: Sequence[str], matrix: Matrix, partition: int = 0) -> "Batch":
        return Batch(ids, Features.of(matrix), np.full(len(ids), partition), [None] * len(ids))

    @staticmethod
    def of_columns(
        ids: Sequence[str],
        vectors: Sequence[Floats | None],
        named: Sequence[Json | None],
        texts: Sequence[str | None],
        metas: Sequence[Json | None],
        partitions: Ints,
    ) -> "Batch":
        """What `of` gives for the same instances. All vectors must have one width."""
        has_vector = [vector is not None for vector in vectors]
        details = _DetailColumns(list(named), list(texts), list(metas), has_vector)
        return Batch(ids, _encode(vectors, named, texts, np.float64), partitions, details)

    @staticmethod
    def concat(parts: Sequence["Batch"]) -> "Batch":
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else Batch.of([])
        return Batch(
            list(chain.from_iterable(part.ids for part in parts)),
            Features.concat([part.features for part in parts]),
            np.concatenate([part.partitions for part in parts]),
            list(chain.from_iterable(part.details for part in parts)),
        )

    @property
    def width(self) -> int | None:
        vectors = self.features.blocks.get(VECTOR)
        return None if vectors is None else int(vectors.shape[1])

    @property
    def metas(self) -> Sequence[Json | None]:
        if isinstance(self.details, _DetailColumns):
            return self.details.metas
        return [None if each is None else each.meta for each in self.details]

    def take(self, rows: Ints) -> "Batch":
        places = rows.tolist()
        return Batch(
            [self.ids[row] for row in places],
            self.features.take(rows),
            self.partitions[rows],
            [self.details[row] for row in places],
        )

    def without(self, is_gone: Callable[[str], bool]) -> "Batch":
        kept = np.flatnonzero([not is_gone(id_) for id_ in self.ids])
        return self if len(kept) == len(self) else self.take(kept)

    def instance(self, row: int) -> Instance:
        if isinstance(details := self.details[row], Instance):
            return details
        named, text, meta, has_vector = details or Details(None, None, None, True)
        return Instance(self.ids[row], self._vector(row) if has_vector else named, text, meta)

    def meta(self, row: int) -> Json | None:
        details = self.details[row]
        return None if details is None else details.meta

    def _vector(self, row: int) -> Floats | SparseVector:
        vectors = self.features.blocks[VECTOR]
        if not sp.issparse(vectors):
            return np.array(vectors[row])
        cells = slice(vectors.indptr[row], vectors.indptr[row + 1])
        indices, values = vectors.indices[cells].copy(), vectors.data[cells].copy()
        return SparseVector(vectors.shape[1], indices, values)


class Rows(Protocol):
    """Instances that can be read by position: a batch, or a file's that would not fit in one."""

    def __len__(self) -> int: ...

    def take(self, rows: Ints) -> Batch: ...


def encode(instances: Sequence[Instance]) -> Features:
    """All vectors among the instances must have one width."""
    vectors = [each.features if each.width else None for each in instances]
    named = [each.features if isinstance(each.features, dict) else None for each in instances]
    return _encode(vectors, named, [each.text for each in instances])


def _encode(
    vectors: Sequence[Any],
    named: Sequence[Json | None],
    texts: Sequence[str | None],
    dtype: DTypeLike | None = None,
) -> Features:
    hashed = hash_rows(named, texts)
    blocks = dict(hashed.blocks)
    given = [vector for vector in vectors if vector is not None]
    if SparseVector in set(map(type, given)):
        blocks[VECTOR] = _sparse_matrix(vectors)
    elif given:
        matrix = np.concatenate(given, dtype=dtype).reshape(len(given), len(given[0]))
        filled = np.flatnonzero([vector is not None for vector in vectors])
        blocks[VECTOR] = padded(matrix, filled, len(vectors))
    return Features(len(vectors), blocks, hashed.texts)


def _sparse_matrix(rows: Sequence[object]) -> Matrix:
    width = next(row.width for row in rows if isinstance(row, SparseVector))
    sparse = [_as_sparse(row, width) for row in rows]
    ends = np.cumsum([0, *(len(row.indices) for row in sparse)], dtype=np.int32)
    values = np.concatenate([row.values for row in sparse])
    indices = np.concatenate([row.indices for row in sparse])
    return sp.csr_array((values, indices, ends), shape=(len(rows), width))


def _as_sparse(row: object, width: int) -> SparseVector:
    if isinstance(row, SparseVector):
        return row
    dense = row if isinstance(row, np.ndarray) else np.zeros(0, dtype=np.float32)
    indices = np.flatnonzero(dense).astype(np.int32)
    return SparseVector(width, indices, dense[indices])
