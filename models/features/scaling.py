"""Turns features of any kind and scale into compact rows of about unit length a block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from askwise.models.features.columns import (
    Cells,
    NumericColumns,
    SparseColumns,
    entries,
    find,
    gather,
    row_sums,
)
from askwise.models.features.features import (
    BLOCKS,
    WORDS,
    BlockKind,
    Features,
    Floats,
    Gapped,
    Ints,
    Matrix,
    unchecked_csr,
    without_gaps,
)


@dataclass(frozen=True)
class Scaled:
    """Finite float32 rows in two parts, side by side. Either part may have no columns."""

    dense: Floats
    sparse: Matrix

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: Ints) -> "Scaled":
        return Scaled(self.dense[rows], self.sparse[rows])

    def followed_by(self, other: "Scaled") -> "Scaled":
        sparse = sp.vstack([self.sparse, other.sparse], format="csr")
        return Scaled(np.vstack([self.dense, other.dense]), sparse)

    def squared_lengths(self, real: Any = np.float64) -> Floats:
        lengths: Floats = np.einsum("ij,ij->i", self.dense, self.dense, dtype=real)
        if self.sparse.nnz:
            lengths += row_sums(np.square(self.sparse.data, dtype=np.float64), self.sparse.indptr)
        return lengths

    def matrix(self) -> Matrix:
        """Both parts as one matrix, which is dense if there are only numeric columns."""
        if not self.sparse.shape[1]:
            return self.dense
        return sp.hstack([sp.csr_array(self.dense), self.sparse], format="csr")


@dataclass(frozen=True)
class _Block:
    """A numeric column weighs as much as one entry of the sparse ones."""

    numeric: NumericColumns
    sparse: SparseColumns
    usual_length: float

    @staticmethod
    def fit(name: str, block: Matrix, markers: bool) -> "_Block":
        rows, block = block.shape[0], entries(without_gaps(block))
        numeric = NumericColumns.fit(BLOCKS[name], block, markers)
        cells = _split(block, numeric)[1]
        length = np.sqrt(len(numeric.columns) + len(cells.values) / max(rows, 1))
        return _Block(numeric, SparseColumns.fit(cells, rows), max(length, 1))

    def scale(self, block: Matrix, weight: float) -> tuple[Floats, Cells, Ints]:
        """The dense part, the sparse part, and the places of its cells among the listed columns."""
        dense, cells = _split(block, self.numeric)
        dense *= weight / self.usual_length
        places, values = self.sparse.weigh(cells)
        if len(values):
            squares = len(self.numeric.columns) + row_sums(values**2, cells.starts)
            counts = cells.starts[1:] - cells.starts[:-1]
            values *= (weight / np.sqrt(np.maximum(squares, 1e-12))).repeat(counts)
        return dense, Cells(cells.starts, cells.columns, values), places


def _split(block: Matrix, numeric: NumericColumns) -> tuple[Floats, Cells]:
    dense, flags = numeric.standardise(block)
    return dense, Cells.outside(block, numeric.columns).without(numeric.markers).beside(flags)


@dataclass(frozen=True)
class Scaler:
    """Goes by the values alone: an array and a sparse matrix that are equal are scaled alike.

    Columns with no place of their own (unseen when it was fitted, or too rare) share `spare`
    columns by hashing. With none to spare they are dropped, which suits a model that refits.
    """

    blocks: Mapping[str, _Block]
    spare: int
    centres: Mapping[str, Floats]  # of the embedded blocks that the fitted rows had
    weights: Mapping[str, float] = field(default_factory=dict)  # of the blocks; 1 if not named

    @staticmethod
    def fit(features: Features, spare: int = 0, markers: bool = False) -> "Scaler":
        """With `markers`, values such as -9999 are told apart from measurements."""
        blocks, centres = {}, {}
        for name, kind in BLOCKS.items():
            block = features.blocks.get(name, np.zeros((0, 1)))
            if not kind.embedded:
                blocks[name] = _Block.fit(name, block, markers)
            elif len(present := block[~np.isnan(block).any(axis=1)]):
                centres[name] = present.mean(axis=0)
        return Scaler(blocks, spare, centres)

    def weighing_words(self, words: Ints, factors: Floats) -> "Scaler":
        text = replace(self.blocks[WORDS], sparse=self.blocks[WORDS].sparse.times(words, factors))
        return replace(self, blocks={**self.blocks, WORDS: text})

    def has_many_columns(self) -> bool:
        """Whether the rows had so many sparse columns that those of other rows will collide."""
        return 2 * sum(len(fitted.sparse.columns) for fitted in self.blocks.values()) > self.spare

    @cached_property
    def dense_width(self) -> int:
        numeric = sum(len(fitted.numeric.columns) for fitted in self.blocks.values())
        return numeric + sum(map(len, self.centres.values()))

    def transform(self, features: Features) -> Scaled:
        if unknown := features.blocks.keys() - BLOCKS.keys():
            raise ValueError(f"unknown feature block {min(unknown)!r}; known: {', '.join(BLOCKS)}")
        dense = np.zeros((len(features), self.dense_width), np.float32)
        parts, dense_at, sparse_at = [], 0, self.spare
        for number, (name, fitted) in enumerate(self.blocks.items()):
            dense_end = dense_at + len(fitted.numeric.columns)
            if (block := features.blocks.get(name)) is not None:
                block = entries(block) if sp.issparse(block) else block
                weight = self.weights.get(name, 1.0)
                filled = block.rows if isinstance(block, Gapped) else slice(None)
                numbers, cells, places = fitted.scale(without_gaps(block), weight)
                dense[filled, dense_at:dense_end] = numbers
                if isinstance(block, Gapped):
                    cells = cells.among(block)
                parts.append(self._place(cells, places, sparse_at, number))
            dense_at, sparse_at = dense_end, sparse_at + len(fitted.sparse.columns)
        for name, centre in self.centres.items():
            if name in features.blocks:
                centred = features.blocks[name] - centre
                centred[np.isnan(centred)] = 0
                dense[:, dense_at : dense_at + len(centre)] = centred * self.weights.get(name, 1.0)
            dense_at += len(centre)
        return Scaled(dense, _assemble(parts, (len(features), sparse_at)))

    def _place(self, cells: Cells, places: Ints, offset: int, block_number: int) -> Cells:
        columns, unlisted = places + offset, (places < 0).nonzero()[0]
        if not len(unlisted):
            return Cells(cells.starts, columns, cells.values)
        if not self.spare:
            return Cells(cells.starts, columns, cells.values).where(places >= 0)
        values, shift = cells.values.copy(), block_number * self.spare // len(self.blocks)
        laps, columns[unlisted] = np.divmod(cells.columns[unlisted] + np.int64(shift), self.spare)
        values[unlisted] *= 1 - 2 * (laps % 2)  # mixed signs, so that collisions cancel on average
        return Cells(cells.starts, columns, values)


def _assemble(parts: Sequence[Cells], shape: tuple[int, int]) -> Matrix:
    parts = [part for part in parts if len(part.values)]
    if not parts:
        return sp.csr_array(shape, dtype=np.float32)
    columns = np.concatenate([part.columns for part in parts], dtype=np.int32)
    values = np.concatenate([part.values for part in parts], dtype=np.float32)
    if len(parts) > 1:
        rows = np.concatenate([part.rows() for part in parts], dtype=np.int32)
        return sp.csr_array((values, (rows, columns)), shape=shape)
    matrix = unchecked_csr(values, columns, parts[0].starts, shape[1])
    matrix.sum_duplicates()
    return matrix


_LARGEST_COUNT = 100  # a sparse column that goes beyond it holds amounts, and is scaled as well
_LIMIT = 1e3  # on scaled values, so that no outlier overflows a sum


@dataclass(frozen=True)
class _Range:
    numeric: NumericColumns
    lows: Floats
    spans: Floats
    others: Ints
    divisors: Floats

    @staticmethod
    def fit(name: str, block: Matrix) -> "_Range":
        numeric = NumericColumns.fit(BLOCKS.get(name, BlockKind(name)), block)
        values = gather(block, numeric.columns, numeric.absent)
        lows, highs = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        cells = Cells.outside(block, numeric.columns)
        others, places = np.unique(cells.columns, return_inverse=True)
        largest = np.zeros(len(others))
        np.maximum.at(largest, places, np.abs(cells.values))
        divisors = np.where(largest > _LARGEST_COUNT, largest, 1)
        return _Range(numeric, lows, highs - lows, others, divisors)

    def dense_part(self, block: Matrix) -> Floats:
        values = gather(block, self.numeric.columns, self.numeric.absent)
        values = np.where(np.isnan(values), self.numeric.means, values)
        values -= self.lows
        values /= self.spans
        return np.clip(values, -_LIMIT, _LIMIT, out=values)

    def sparse_part(self, block: Matrix) -> Matrix:
        cells = Cells.outside(block, self.numeric.columns)
        places = find(self.others, cells.columns)
        known = places >= 0
        places = places[known].astype(np.int32)  # liblinear takes no 64-bit indices
        values = np.clip(cells.values[known] / self.divisors[places], -_LIMIT, _LIMIT)
        starts = cells.where(known).starts.astype(np.int32)
        return sp.csr_array((values, places, starts), shape=(block.shape[0], len(self.others)))


@dataclass(frozen=True)
class Ranges:
    """Goes by the values alone, so dense and sparse input scale alike. Drops unseen columns."""

    blocks: Mapping[str, _Range]

    @staticmethod
    def fit(features: Features) -> "Ranges":
        blocks = sorted(features.blocks.items()) if len(features) else []
        return Ranges(
            {name: _Range.fit(name, entries(without_gaps(block))) for name, block in blocks}
        )

    def transform(self, features: Features) -> Matrix:
        """Finite float64 rows, which are dense if there are only numeric columns."""
        dense: list[Floats] = [np.zeros((len(features), 0))]
        sparse = []
        for name, fitted in self.blocks.items():
            block = features.blocks.get(name)
            if block is None:
                block = _missing(len(features), fitted.numeric.columns)
            block = entries(block) if sp.issparse(block) else block
            dense.append(fitted.dense_part(block))
            if len(fitted.others):
                sparse.append(fitted.sparse_part(block))
        numbers = np.hstack(dense)
        if not sparse:
            return numbers
        parts = [sp.csr_array(numbers), *sparse] if numbers.shape[1] else sparse
        return sp.hstack(parts, format="csr") if len(parts) > 1 else parts[0]


def _missing(rows: int, numeric: Ints) -> Matrix:
    """A block in which every numeric column is missing, and nothing else is there."""
    starts = np.arange(rows + 1) * len(numeric)
    cells = (np.full(starts[-1], np.nan), np.tile(numeric, rows), starts)
    return sp.csr_array(cells, shape=(rows, numeric.max(initial=0) + 2))
