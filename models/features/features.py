"""Rows of features, as every model and strategy receives them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

from askwise.models.features.vocabulary import SplitTexts

_MOST_PADDING = 2**20  # in cells


@dataclass(frozen=True)
class Gapped:
    """Stands for the array that has `vectors` in `rows`, which ascend, and NaN in all others."""

    vectors: NDArray[Any]
    rows: NDArray[Any]
    length: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.length, self.vectors.shape[1]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: Any) -> Any:
        places = np.full(self.length, -1)
        places[self.rows] = np.arange(len(self.rows))
        places = places[rows]
        if not places.ndim:
            return self.vectors[places] if places >= 0 else np.full(self.shape[1], np.nan)
        filled = np.flatnonzero(places >= 0)
        return padded(self.vectors[places[filled]], filled, len(places))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        whole = np.full(self.shape, np.nan, dtype)
        whole[self.rows] = self.vectors
        return whole

    def sparse(self) -> Any:
        """With empty rows for the gaps, as among sparse vectors."""
        cells = sp.coo_array(self.vectors)
        rows = self.rows[cells.row].astype(np.int32)
        return sp.csr_array((cells.data, (rows, cells.col)), shape=self.shape)


def padded(vectors: NDArray[Any], rows: NDArray[Any], length: int) -> Any:
    """A plain array, unless its rows of NaN would take much room."""
    if len(rows) == length:
        return vectors
    gapped = Gapped(vectors, rows, length)
    is_cheap = (length - len(rows)) * vectors.shape[1] <= _MOST_PADDING
    return np.asarray(gapped) if is_cheap else gapped


def without_gaps(block: Any) -> Any:
    return block.vectors if isinstance(block, Gapped) else block


def filled_rows(block: Any) -> NDArray[Any]:
    return block.rows if isinstance(block, Gapped) else np.arange(block.shape[0])


Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # a 2-D float array or a scipy.sparse.csr_array; SciPy ships no types

VECTOR = "vector"
NAMED = "named"
WORDS = "words"
EMBEDDING = "embedding"
WORD_VECTORS = "word_vectors"
HASHED_WIDTH = 2**22


@dataclass(frozen=True)
class BlockKind:
    """How a block of columns is scaled and weighed."""

    group: str  # the blocks of a group share one weight in the kernel's distance
    embedded: bool = False  # dense rows of unit length, which only need centring
    numeric: bool = True  # whether a column may hold measurements, which are standardised
    absent: float = np.nan  # what a sparse cell with no entry holds


# Saved models rely on this order of the columns, so a new block goes at the end.
BLOCKS = {
    VECTOR: BlockKind("vector", absent=0.0),
    NAMED: BlockKind("named"),
    WORDS: BlockKind("text", numeric=False),
    EMBEDDING: BlockKind("text", embedded=True),
    WORD_VECTORS: BlockKind("text", embedded=True),  # the kernel model adds it for itself
}


@dataclass(frozen=True)
class Features:
    """Some rows, in blocks of columns. A stored NaN is a missing value.

    Args:
        rows: How many rows there are.
        blocks: A matrix for each block that any row has. They are never written to.
            `vector` holds positional features, dense or sparse: both forms mean the same.
            Where a great many rows have no vector, `np.asarray` is needed to make it an array.
            `named` holds hashed names of numbers and categories; an absent name is a missing one.
            `words` holds hashed words of the text. Both are sparse and 2**22 columns wide.
            `embedding` holds sentence embeddings of the text, where the stream has them.
        texts: One for each row, if any row has text.

    >>> features = Features.of([[1, 2], [3, 4], [5, 6]])
    >>> features.take(slice(1, 2)).blocks["vector"].tolist()
    [[3.0, 4.0]]
    """

    rows: int
    blocks: Mapping[str, Matrix]
    texts: Sequence[str] = ()

    def __len__(self) -> int:
        return self.rows

    @staticmethod
    def of(matrix: Matrix) -> "Features":
        """Wrap a 2-D array or a sparse matrix of positional features."""
        block = as_csr(matrix) if sp.issparse(matrix) else np.asarray(matrix)
        if block.dtype not in (np.float32, np.float64):
            block = block.astype(np.float64)
        return Features(block.shape[0], {VECTOR: block})

    def take(self, rows: Ints | slice) -> "Features":
        places = range(self.rows)[rows] if isinstance(rows, slice) else rows
        blocks = {name: block[rows] for name, block in self.blocks.items()}
        is_stretch = isinstance(places, range) and places.step == 1 and len(places)
        if is_stretch and isinstance(self.texts, SplitTexts):
            return Features(len(places), blocks, self.texts.between(places[0], places[-1] + 1))
        return Features(
            len(places), blocks, [self.texts[at] for at in places] if self.texts else ()
        )

    @staticmethod
    def concat(parts: Sequence["Features"]) -> "Features":
        parts = [part for part in parts if part.rows]
        if len(parts) == 1:
            return parts[0]
        names = sorted({name for part in parts for name in part.blocks})
        blocks = {name: _stack(parts, name) for name in names}
        texts: list[str] = []
        if any(part.texts for part in parts):
            texts = [text for part in parts for text in part.texts or [""] * part.rows]
        return Features(sum(part.rows for part in parts), blocks, texts)


def as_csr(matrix: Matrix) -> Matrix:
    """Wrapping a CSR array anew would take time, and forget whether its entries are in order."""
    return matrix if isinstance(matrix, sp.csr_array) else sp.csr_array(matrix)


def as_dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def unchecked_csr(values: Floats, columns: Ints, starts: Ints, width: int) -> Matrix:
    """SciPy's constructor takes as long as scoring a dozen rows, so an empty array is copied."""
    matrix = object.__new__(sp.csr_array)
    vars(matrix).update(vars(_empty_csr(len(starts) - 1, width)))
    matrix.data, matrix.indices = values, columns.astype(np.int32, copy=False)
    matrix.indptr = starts.astype(np.int32)
    return matrix


@lru_cache(64)
def _empty_csr(rows: int, width: int) -> Matrix:
    return sp.csr_array((rows, width))


def _stack(parts: Sequence[Features], name: str) -> Matrix:
    present = [part.blocks[name] for part in parts if name in part.blocks]
    width = present[0].shape[1]
    if any(sp.issparse(block) for block in present):
        blocks = [part.blocks.get(name, (part.rows, width)) for part in parts]
        sparse = [b.sparse() if isinstance(b, Gapped) else sp.csr_array(b) for b in blocks]
        return sp.vstack(sparse, format="csr")
    rows, length = [], 0
    for part in parts:
        if name in part.blocks:
            rows.append(length + filled_rows(part.blocks[name]))
        length += part.rows
    block = padded(np.vstack([*map(without_gaps, present)]), np.concatenate(rows), length)
    return block if name == VECTOR else np.asarray(block)
