"""The kernel 1 + exp(-gamma d^2) between any rows and the rows that the model keeps."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from askwise.models.features import Floats
from askwise.models.features.columns import Postings, row_numbers
from askwise.models.features.scaling import Scaled


def squared_distances(left: Scaled, right: Scaled) -> Floats:
    """In float64, so that what is learned does not depend on which rows came together."""
    products = left.dense.astype(np.float64) @ right.dense.astype(np.float64).T
    if left.sparse.nnz and right.sparse.nnz:
        products += (left.sparse.astype(np.float64) @ right.sparse.astype(np.float64).T).toarray()
    products *= -2
    products += left.squared_lengths()[:, None]
    products += right.squared_lengths()
    return np.maximum(products, 0, out=products)


def kernel(distances: Floats, gamma: float) -> Floats:
    values: Floats = -gamma * distances
    np.exp(values, out=values)
    values += 1
    return values


@dataclass(frozen=True)
class Landmarks:
    rows: Scaled
    gamma: float

    def __len__(self) -> int:
        return len(self.rows)

    def kernel(self, rows: Scaled) -> Floats:
        """Rows x landmarks."""
        return kernel(squared_distances(rows, self.rows), self.gamma)

    def among(self, rows: Scaled) -> Floats:
        """The same kernel between the given rows themselves."""
        return kernel(squared_distances(rows, rows), self.gamma)


_BLOCK_ROWS = 344
_COMMON = 0.1  # a sparse column that this share of the rows fills multiplies faster as a dense one


class Exponents:
    """2 gamma x.y - gamma y.y - gamma x.x + shift, all as one product but for the rare columns."""

    def __init__(self, fixed: Scaled, gamma: float, real: DTypeLike, shift: float = 0) -> None:
        self.real = np.dtype(real)
        filled = np.bincount(fixed.sparse.indices, minlength=fixed.sparse.shape[1])
        is_common = filled > _COMMON * len(fixed)
        self._width = fixed.dense.shape[1] + np.count_nonzero(is_common) + 2
        # The rare columns all land in the last one, which is then written over.
        places = fixed.dense.shape[1] + np.cumsum(is_common)
        self._places = np.where(is_common, places, self._width) - 1

        side = self._dense_side(fixed).T
        self._dense = np.vstack([2 * gamma * side[:-2], -gamma * side[[-1, -2]]])
        self._dense[-2] += shift
        self._rare = None
        if filled[~is_common].any():
            rare = fixed.sparse.astype(real)
            rare.data *= np.where(is_common, 0, 2 * gamma).astype(real)[rare.indices]
            rare.eliminate_zeros()
            self._rare = Postings(rare.T)

    def blocks(self, rows: Scaled) -> Iterator[Floats]:
        """Rows x fixed rows, in one or more blocks that stay in the processor's cache."""
        side = self._dense_side(rows)
        step = max(_BLOCK_ROWS, 4 * self._width)  # each product first copies the fixed side
        for first in range(0, max(len(rows), 1), step):
            values = side[first : first + step] @ self._dense
            if self._rare is not None:
                self._rare.add_products(rows.sparse, values, first)
            yield values

    def _dense_side(self, rows: Scaled) -> Floats:
        """The dense columns, the common sparse ones, a one, and the squared length."""
        sparse, side = rows.sparse, np.zeros((len(rows), self._width), self.real)
        if sparse.nnz:
            cells = row_numbers(sparse) * self._width + self._places.take(sparse.indices)
            side.reshape(-1)[cells] = sparse.data
        side[:, : rows.dense.shape[1]] = rows.dense
        side[:, -2], side[:, -1] = 1, rows.squared_lengths(self.real)
        return side


# Rounding moves a probability, and differently for different batches, by up to about 0.8 usual
# errors of its logit. This keeps it near 1e-5. Nearly noiseless labels are what exceeds it.
_MAX_ROUNDING = 1.2e-5
_TRIAL_ROWS = 32
_FEW_LANDMARKS = 24  # with so few, float32 saves next to nothing
_LEAST_CENTRE = 0.01
_LANES = 8  # a product is faster if its columns are a multiple of this
_SUMMED_AT_ONCE = 64  # landmarks; one long running sum would double that error


class _Care(Enum):
    """Each rounds less than the one before, and is slower."""

    NONE = auto()
    CENTRED = auto()  # values around zero keep the sums, and their errors, small
    EXPM1 = auto()  # it rounds far less near zero, but is slow on many processors


@dataclass(frozen=True)
class Scorer:
    """Weighs exp(-gamma d^2) / centre, where the centre is a usual value. With care, less one."""

    exponents: Exponents
    care: _Care
    weights: Floats  # landmarks x labels, and then columns of zeros
    offsets: Floats

    def scores(self, rows: Scaled) -> Floats:
        blocks = self.exponents.blocks(rows)
        sums = [self.summed(_likeness(block, self.care)) for block in blocks]
        return sums[0] if len(sums) == 1 else np.concatenate(sums)

    def summed(self, values: Floats) -> Floats:
        step = len(self.weights) if self.care is _Care.NONE else _SUMMED_AT_ONCE
        sums = values[:, :step] @ self.weights[:step]
        for start in range(step, len(self.weights), step):
            sums += values[:, start : start + step] @ self.weights[start : start + step]
        return sums[:, : len(self.offsets)] + self.offsets


def _likeness(exponents: Floats, care: _Care) -> Floats:
    """In place."""
    (np.expm1 if care is _Care.EXPM1 else np.exp)(exponents, out=exponents)
    if care is _Care.CENTRED:
        exponents -= 1
    return exponents


class Scorers:
    """Does once what depends on the landmarks alone, so that new weights are soon in use."""

    def __init__(self, landmarks: Landmarks) -> None:
        some = landmarks.rows.take(np.arange(0, len(landmarks), len(landmarks) // _TRIAL_ROWS + 1))
        self._landmarks, self._true_kernel = landmarks, landmarks.kernel(some)
        usual = float(np.median(self._true_kernel)) - 1 if len(some) else 0.0
        self._centre = max(usual, _LEAST_CENTRE)
        self._quick = self._exponents(np.float32)
        [tried] = self._quick.blocks(some)
        self._trials = {care: _likeness(tried.copy(), care) for care in _Care}

    def scorer(self, weights: Floats, offsets: Floats, slopes: Floats) -> Scorer:
        """Scores `landmarks.kernel(rows) @ weights + offsets`. A trial decides the precision."""
        if len(weights) > _FEW_LANDMARKS:
            true_scores = self._true_kernel @ weights + offsets
            for care, values in self._trials.items():
                scorer = self._scorer(self._quick, care, weights, offsets)
                errors = (scorer.summed(values) - true_scores) * slopes
                most = _MAX_ROUNDING / (2 if care is _Care.NONE else 1)  # it saves only a little
                if np.all(np.sum(errors**2, axis=0) <= len(errors) * most**2):
                    return scorer
        return self._scorer(self._precise, _Care.CENTRED, weights, offsets)

    def _scorer(
        self, exponents: Exponents, care: _Care, weights: Floats, offsets: Floats
    ) -> Scorer:
        left_out = 1 if care is _Care.NONE else 1 + self._centre  # of each value of the kernel
        offsets = (offsets + left_out * weights.sum(axis=0)).astype(exponents.real)
        padded = np.zeros((len(weights), len(offsets) + -len(offsets) % _LANES), exponents.real)
        padded[:, : len(offsets)] = self._centre * weights
        return Scorer(exponents, care, padded, offsets)

    def _exponents(self, real: DTypeLike) -> Exponents:
        return Exponents(self._landmarks.rows, self._landmarks.gamma, real, -np.log(self._centre))

    @cached_property
    def _precise(self) -> Exponents:
        return self._exponents(np.float64)
