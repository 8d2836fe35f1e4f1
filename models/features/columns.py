"""What the columns of one block of features are like, and how to bring them to one scale."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from askwise.models.features.features import (
    BlockKind,
    Bools,
    Floats,
    Gapped,
    Ints,
    Matrix,
    as_csr,
    unchecked_csr,
)

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_INTEGER_LIMITS = [-(2**15), 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1]
CUSTOMARY = np.array([*_NINES, *np.negative(_NINES), *_INTEGER_LIMITS])
_GAP = 5  # times as far from the median as the farthest measurement


def find_markers(values: Floats) -> Bools:
    """The cells far beyond all the rest of their column, whose value is customary or recurs.

    A long tail has no such gap, and a distant cluster of measurements has no value that recurs.
    """
    distances = np.abs(values - np.nanmedian(values, axis=0))
    ordered = np.sort(distances, axis=0)
    inner, outer = ordered[:-1], ordered[1:]
    past_half = 2 * np.arange(1, len(values))[:, None] > np.sum(~np.isnan(values), axis=0)
    gaps = past_half & (inner > 0) & (outer / _GAP > inner)
    remote = distances >= np.min(outer, axis=0, where=gaps, initial=np.inf)
    distinct, counts = np.unique(values[remote], return_counts=True)
    remote[remote] = np.isin(values[remote], [*CUSTOMARY, *distinct[counts > 2]])
    return np.asarray(remote)


CLIP = 5.0
MAX_SPARSE_COLUMNS = 8192
_TINY = 1e-100  # keeps the reciprocal of a scale, times any value, within float64


def entries(block: Matrix) -> Matrix:
    """The block as a CSR array with one entry a cell, in order. The block is left as it is."""
    matrix = as_csr(block)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def row_numbers(matrix: Matrix) -> Ints:
    return np.arange(matrix.shape[0]).repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def row_sums(values: Floats, starts: Ints) -> Floats:
    """`starts` are those of a CSR array: where each row's values begin, and then their end."""
    filled = starts[1:] > starts[:-1]
    if np.count_nonzero(filled) == len(filled):
        return np.add.reduceat(values, starts[:-1]).astype(np.float64, copy=False)
    sums = np.zeros(len(filled))
    sums[filled] = np.add.reduceat(values, starts[:-1][filled])
    return sums


def find(known: Ints, columns: Ints) -> Ints:
    """Each column's place among the sorted `known` ones, or -1."""
    if not len(known):
        return np.full(len(columns), -1)
    if known[-1] < 8 * len(columns):  # then a table costs less than the searches
        table = np.full(known[-1] + 2, -1)
        table[known] = np.arange(len(known))
        return table.take(columns, mode="clip")
    if len(known) > len(columns):
        return _searched(known, columns)
    # Hashed columns differ in their last bits, so few share a slot and have to be searched for.
    last_bits = 2 ** (8 * len(known)).bit_length() - 1
    table = np.full(last_bits + 1, -1)
    table[known & last_bits] = np.arange(len(known))
    places = table.take(columns & last_bits)
    others = np.flatnonzero((places >= 0) & (known.take(places) != columns))
    places[others] = _searched(known, columns[others])
    return np.asarray(places)


def _searched(known: Ints, columns: Ints) -> Ints:
    places = known.searchsorted(columns)
    return np.where(known.take(places, mode="clip") == columns, places, -1)


def gather(block: Matrix, columns: Ints, absent: float) -> Floats:
    """Some columns as a dense array. It may be the block itself, so it is not to be written to."""
    if isinstance(block, Gapped):
        return np.asarray(Gapped(block.vectors[:, columns], block.rows, len(block)))
    if not sp.issparse(block):
        chosen = block if len(columns) == block.shape[1] else block[:, columns]
        return np.asarray(chosen, dtype=np.float64, order="C")
    values = np.full((block.shape[0], len(columns)), absent)
    if len(columns):
        places = find(columns, block.indices)
        found = places >= 0
        values[row_numbers(block)[found], places[found]] = block.data[found]
    return values


def _trimmed_moments(values: Floats) -> tuple[Floats, Floats]:
    """Means and deviations with each outer hundredth pulled in, so that no outlier sets a scale."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    columns = np.arange(values.shape[1])
    tail = (count + 80) // 100
    trimmed = np.clip(values, ordered[tail, columns], ordered[count - 1 - tail, columns])
    return np.nanmean(trimmed, axis=0), np.nanstd(trimmed, axis=0)


@dataclass(frozen=True)
class NumericColumns:
    """The columns that most rows fill with differing numbers. They are standardised."""

    columns: Ints
    means: Floats
    deviations: Floats
    absent: float  # what a cell with no entry holds: zero in a vector, a missing value elsewhere
    markers: Floats  # values that are no measurement, where they lie beyond the clip

    @staticmethod
    def fit(kind: BlockKind, block: Matrix, markers: bool = False) -> "NumericColumns":
        absent, known = kind.absent, CUSTOMARY if markers else np.zeros(0)
        columns = _mostly_filled(block, absent) if kind.numeric else np.zeros(0, dtype=int)
        if not len(columns):
            return NumericColumns(columns, np.zeros(0), np.zeros(0), absent, known)
        values = gather(block, columns, absent)
        if markers:
            marked = find_markers(values)
            known, values = np.union1d(known, values[marked]), np.where(marked, np.nan, values)
        means, deviations = _trimmed_moments(values)
        filled = np.where(values == absent, np.nan, values)
        is_flag = np.nanmin(filled, axis=0) == np.nanmax(filled, axis=0)
        keep = ~is_flag & (deviations > 1e-12 * np.abs(means) + _TINY)
        return NumericColumns(columns[keep], means[keep], deviations[keep], absent, known)

    def standardise(self, block: Matrix) -> tuple[Floats, "Cells"]:
        """A marker counts as a missing value. It may still tell something, so it gets a flag."""
        if not len(self.columns):
            return np.zeros((block.shape[0], 0)), Cells.none(block.shape[0])
        given = gather(block, self.columns, self.absent)
        values = given - self.means
        values *= 1 / self.deviations
        odd = marked = np.flatnonzero(~(np.abs(values) < CLIP))  # beyond the clip, or missing
        if len(odd):
            is_marker, clipped = np.isin(given.take(odd), self.markers), values.take(odd)
            values.put(odd, np.where(is_marker | np.isnan(clipped), 0, clipped.clip(-CLIP, CLIP)))
            marked = odd[is_marker]
        return values, Cells.at(marked, np.ones(len(marked)), len(values), self.columns)


def _mostly_filled(block: Matrix, absent: float) -> Ints:
    columns, places = np.unique(block.indices, return_inverse=True)
    missing = np.isnan(block.data)
    filled = np.bincount(places[~missing & (block.data != absent)], minlength=len(columns))
    if np.isnan(absent):
        rows = np.count_nonzero(np.diff(block.indptr))
    else:
        rows = block.shape[0] - np.bincount(places[missing], minlength=len(columns))
    return np.asarray(columns[2 * filled > rows])


@dataclass(frozen=True)
class Cells:
    """Entries of a sparse matrix, row by row. A CSR array would take longer to make."""

    starts: Ints  # where each row's entries begin, and then their end
    columns: Ints
    values: Floats

    @staticmethod
    def none(rows: int) -> "Cells":
        return Cells(np.zeros(rows + 1, dtype=int), np.zeros(0, dtype=int), np.zeros(0))

    @staticmethod
    def at(places: Ints, values: Floats, rows: int, columns: Ints) -> "Cells":
        """`places` ascend, and count through a flattened array of these rows and columns."""
        starts = np.searchsorted(places, np.arange(rows + 1) * len(columns))
        return Cells(starts, columns[places % len(columns)], values)

    @staticmethod
    def outside(block: Matrix, numeric: Ints) -> "Cells":
        """The cells that hold something, other than those of the `numeric` columns."""
        rows, width = block.shape
        if len(numeric) == width:
            return Cells.none(rows)
        if isinstance(block, Gapped):
            return Cells.outside(block.vectors, numeric).among(block)
        if not sp.issparse(block):
            holds = np.abs(block) > 0
            holds[:, numeric] = False
            values = block[holds].astype(np.float64)
            return Cells.at(np.flatnonzero(holds), values, rows, np.arange(width))
        cells = Cells(block.indptr, block.indices, np.asarray(block.data, np.float64))
        holds = np.abs(block.data) > 0
        return cells.where(holds & (find(numeric, block.indices) < 0) if len(numeric) else holds)

    def rows(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def among(self, gapped: Gapped) -> "Cells":
        """With an empty row for each of its gaps."""
        starts = self.starts[np.searchsorted(gapped.rows, np.arange(len(gapped) + 1))]
        return Cells(starts, self.columns, self.values)

    def beside(self, other: "Cells") -> "Cells":
        if not len(other.values):
            return self
        columns, values = (
            np.append(self.columns, other.columns),
            np.append(self.values, other.values),
        )
        order = np.lexsort((columns, np.append(self.rows(), other.rows())))
        return Cells(self.starts + other.starts, columns[order], values[order])

    def without(self, values: Floats) -> "Cells":
        """Only negative values are looked for, since a count or a price may well be 999."""
        keep = self.values >= 0
        if np.count_nonzero(keep) == len(keep):
            return self
        keep[~keep] = ~np.isin(self.values[~keep], values)
        return self.where(keep)

    def where(self, keep: Bools) -> "Cells":
        if np.count_nonzero(keep) == len(keep):  # for a few cells, thrice as fast as `all`
            return self
        kept = np.flatnonzero(keep)
        return Cells(np.searchsorted(kept, self.starts), self.columns[kept], self.values[kept])


@dataclass(frozen=True)
class SparseColumns:
    """Words, categories, flags and rare numbers. The rarer a column, the more it weighs.

    `sizes` and `weights` end with one more item, for every column that is not listed.
    """

    columns: Ints
    sizes: Floats  # the usual size of a value
    weights: Floats  # the square root of idf, scaled so that the average entry weighs 1

    @staticmethod
    def fit(cells: Cells, rows: int) -> "SparseColumns":
        if not len(cells.values):
            return SparseColumns(cells.columns, np.ones(1), np.ones(1))
        columns, places, counts = np.unique(cells.columns, return_inverse=True, return_counts=True)
        sizes = np.exp(np.bincount(places, np.log(np.abs(cells.values) + _TINY)) / counts)
        idf = 1 + np.log((1 + rows) / (1 + np.append(counts, 0)))
        weights = np.sqrt(idf / np.average(idf[:-1], weights=counts))
        keep = np.sort(np.argsort(-counts, kind="stable")[:MAX_SPARSE_COLUMNS])
        return SparseColumns(
            columns[keep], np.append(sizes[keep], np.median(sizes)), weights[np.append(keep, -1)]
        )

    def times(self, columns: Ints, factors: Floats) -> "SparseColumns":
        """With the weights of these columns multiplied. They are listed from now on."""
        listed = np.union1d(self.columns, columns)
        before = np.append(find(self.columns, listed), -1)
        weights = self.weights[before]
        weights[find(listed, columns)] *= factors
        return SparseColumns(listed, self.sizes[before], weights)

    def weigh(self, cells: Cells) -> tuple[Ints, Floats]:
        """Each cell's place among the columns (or -1), and its value on a damped, common scale."""
        places = find(self.columns, cells.columns)
        damped = np.abs(cells.values) / self.sizes.take(places)
        if np.count_nonzero(damped != 1):  # flags need no logarithm, which is slow
            damped = np.minimum(np.log2(1 + damped), CLIP)
        return places, np.copysign(damped, cells.values) * self.weights.take(places)


_TERMS_AT_ONCE = 2**18
_PAGE_SIZES = (8, 16, 32)


class Postings:
    """An inverted index: each column of the rows lists the outputs that it bears on, and how much.

    A list is cut into pages of one size, the last filled up with zeros, so that NumPy can fetch
    them. That is several times as fast as SciPy's product, whose result is sparse.
    """

    def __init__(self, columns_by_outputs: Matrix) -> None:
        lists = sp.csr_array(columns_by_outputs)
        self._width, lengths = lists.shape[1], np.diff(lists.indptr)
        usual = np.square(lengths, dtype=float).sum() / max(lists.nnz, 1)  # of an entry's list
        page = min((size for size in _PAGE_SIZES if size >= usual), default=_PAGE_SIZES[-1])
        self._pages = -(-lengths.astype(np.intp) // page)
        self._ends = np.cumsum(self._pages)
        shifts = (self._ends - self._pages) * page - lists.indptr[:-1]
        places = np.arange(lists.nnz) + np.repeat(shifts, lengths)
        self._values = np.zeros((self._pages.sum(), page), lists.dtype)
        self._values.put(places, lists.data)
        # The zeros go to different outputs, since additions to one would wait for each other.
        spread = np.arange(page, dtype=np.int32) % self._width
        self._outputs = np.tile(spread, (len(self._values), 1))
        self._outputs.put(places, lists.indices)

    def add_products(self, rows: Matrix, to: Floats, first: int = 0) -> None:
        """Of as many rows as `to` has, from the `first` on."""
        for some, terms in self._terms(rows, rows.indptr[first : first + len(to) + 1]):
            to[some] += terms.toarray()

    def _terms(self, rows: Matrix, bounds: Ints) -> Iterator[tuple[slice, Matrix]]:
        """For some rows at a time, their product with an entry for each term of its sums."""
        counts = self._pages.take(rows.indices[bounds[0] : bounds[-1]])
        if not len(listed := (counts > 0).nonzero()[0]):
            return
        counts, listed, page = counts.take(listed), listed + bounds[0], self._values.shape[1]
        bounds, factors = listed.searchsorted(bounds), rows.data.take(listed)
        before = np.zeros(len(counts) + 1, np.intp)  # the pages of earlier cells
        shifts = self._ends.take(rows.indices.take(listed)) - counts.cumsum(out=before[1:])
        starts = before.take(bounds)
        for first, last in _stretches(starts, _TERMS_AT_ONCE // page):
            low, high = bounds[first], bounds[last]
            cells = np.arange(low, high).repeat(counts[low:high])
            pages = np.arange(starts[first], starts[last]) + shifts.take(cells)
            values, outputs = self._values.take(pages, axis=0), self._outputs.take(pages, axis=0)
            values *= factors.take(cells)[:, None]
            ends = (starts[first : last + 1] - starts[first]) * page
            yield (
                slice(first, last),
                unchecked_csr(values.ravel(), outputs.ravel(), ends, self._width),
            )


def _stretches(starts: Ints, most: int) -> Iterator[tuple[int, int]]:
    """Rows that together hold at most so much, or else single rows."""
    first = 0
    while first < len(starts) - 1:
        last = max(int(starts.searchsorted(starts[first] + most, "right")) - 1, first + 1)
        yield first, last
        first = last
