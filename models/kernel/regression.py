"""Kernel ridge regression that takes rows in and out without a refit, and its covariance.

Both forms are values: a change returns a new one. A row is named by its position in the log.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import solve_triangular

from askwise.models.features import Floats, Ints, Matrix
from askwise.models.features.scaling import Scaled
from askwise.models.kernel.landmarks import Landmarks
from askwise.models.kernel.tuning import Tuning
from askwise.models.linalg import (
    column_blocks,
    conjugate_gradients,
    inverse_root,
    quadratic_forms,
    times_upper,
)
from askwise.models.posterior import Covariance

_JITTER = 0.01  # keeps the weights of landmarks that nearly coincide small enough for float32
# For 200 rows, conditioning on 1,000 landmarks costs ten times as much, and chooses no better.
_NEIGHBOURS = 128


@dataclass(frozen=True)
class TrainingRows:
    positions: Ints
    rows: Scaled
    targets: Floats  # complete: no NaN


@dataclass(frozen=True)
class Exact:
    """Every row is a landmark."""

    landmarks: Landmarks
    noise: float
    positions: Ints
    targets: Floats
    inverse: Floats  # of the landmarks' kernel plus the noise
    weights: Floats  # inverse @ targets

    @staticmethod
    def empty(nothing: TrainingRows, gamma: float, noise: float) -> "Exact":
        """`nothing` has no rows; it gives the widths of the features and the targets."""
        landmarks, targets = Landmarks(nothing.rows, gamma), nothing.targets
        return Exact(landmarks, noise, nothing.positions, targets, np.zeros((0, 0)), targets)

    def weights_for(self, combined: Callable[[Floats], Floats]) -> Floats:
        """The landmarks' weights, for a linear combination of the targets' columns."""
        return combined(self.weights)

    def plus(self, batch: TrainingRows) -> "Exact":
        old, new = len(self.landmarks), len(batch.rows)
        across = self.landmarks.kernel(batch.rows)
        reach = across @ self.inverse
        unexplained = self.landmarks.among(batch.rows) - reach @ across.T
        root = inverse_root(unexplained + self.noise * np.eye(new))
        change = root @ np.hstack([-reach, np.eye(new)])
        inverse = change.T @ change
        inverse[:old, :old] += self.inverse
        weights = change.T @ (root @ (batch.targets - across @ self.weights))
        weights[:old] += self.weights
        return Exact(
            replace(self.landmarks, rows=self.landmarks.rows.followed_by(batch.rows)),
            self.noise,
            np.concatenate([self.positions, batch.positions]),
            np.vstack([self.targets, batch.targets]),
            inverse,
            weights,
        )

    def minus(self, batch: TrainingRows) -> "Exact":
        leaves = np.isin(self.positions, batch.positions)
        gone, kept = np.flatnonzero(leaves), np.flatnonzero(~leaves)
        root = inverse_root(self.inverse[np.ix_(gone, gone)])
        change = root @ self.inverse[np.ix_(gone, kept)]
        return Exact(
            replace(self.landmarks, rows=self.landmarks.rows.take(kept)),
            self.noise,
            self.positions[kept],
            self.targets[kept],
            self.inverse[np.ix_(kept, kept)] - change.T @ change,
            self.weights[kept] - change.T @ (root @ self.weights[gone]),
        )

    def leave_one_out(self, batch: TrainingRows) -> Floats:
        """What each of these learned rows would be predicted as, had it not been learned."""
        order = np.argsort(self.positions)  # a corrected row may have been put back last
        at = order[np.searchsorted(self.positions, batch.positions, sorter=order)]
        return np.asarray(self.targets[at] - self.weights[at] / self.inverse[at, at][:, None])


@dataclass(frozen=True)
class Nystrom:
    """The Nyström approximation: landmarks are fixed, and rows count through running sums."""

    landmarks: Landmarks
    noise: float
    whitener: Floats  # an upper triangle: turns kernel values into coordinates with a unit prior
    inverse: Floats  # of the noise plus the sum of the coordinates' outer products
    solution: Floats  # the regression's weights on the coordinates

    @staticmethod
    def empty(landmarks: Landmarks, noise: float, outputs: int) -> "Nystrom":
        identity = np.eye(len(landmarks))
        whitener = inverse_root(landmarks.among(landmarks.rows) + _JITTER * identity).T
        solution = np.zeros((len(landmarks), outputs))
        return Nystrom(landmarks, noise, whitener, identity / noise, solution)

    def refitted(self, batches: Iterable[TrainingRows]) -> "Nystrom":
        """Of these rows alone. Summing before whitening costs a quarter of `plus` for each row."""
        gram, moments = np.zeros_like(self.inverse), np.zeros(self.solution.shape)
        for batch in batches:
            kernel = self.landmarks.kernel(batch.rows)
            gram += kernel.T @ kernel
            for some in column_blocks(moments):
                moments[:, some] += kernel.T @ batch.targets[:, some]
        gram = times_upper(times_upper(gram, self.whitener).T, self.whitener)
        root = inverse_root(gram + self.noise * np.eye(len(gram)))
        inverse = root.T @ root
        for some in column_blocks(moments):
            moments[:, some] = inverse @ (self.whitener.T @ moments[:, some])
        return replace(self, inverse=inverse, solution=moments)

    def weights_for(self, combined: Callable[[Floats], Floats]) -> Floats:
        return self.whitener @ combined(self.solution)

    def plus(self, batch: TrainingRows) -> "Nystrom":
        return self._changed(batch, 1)

    def minus(self, batch: TrainingRows) -> "Nystrom":
        return self._changed(batch, -1)

    def _changed(self, batch: TrainingRows, sign: int) -> "Nystrom":
        """Woodbury's identity, which is recursive least squares for a batch."""
        coordinates = self._coordinates(batch.rows)
        reach = coordinates @ self.inverse
        root = inverse_root(np.eye(len(reach)) + sign * (reach @ coordinates.T))
        change = root @ reach
        misses = root @ (batch.targets - coordinates @ self.solution)
        combine = np.subtract if sign > 0 else np.add
        inverse = change.T @ change
        combine(self.inverse, inverse, out=inverse)
        solution = change.T @ misses
        (np.add if sign > 0 else np.subtract)(self.solution, solution, out=solution)
        return replace(self, inverse=inverse, solution=solution)

    def leave_one_out(self, batch: TrainingRows) -> Floats:
        coordinates = self._coordinates(batch.rows)
        leverage = quadratic_forms(coordinates, self.inverse)[:, None]
        return np.asarray((coordinates @ self.solution - leverage * batch.targets) / (1 - leverage))

    def _coordinates(self, rows: Scaled) -> Floats:
        return times_upper(self.landmarks.kernel(rows), self.whitener)


Regression: TypeAlias = Exact | Nystrom


def posterior_covariance(everything: Scaled, count: int, tuning: Tuning) -> Covariance:
    """Of the last `count` rows, given the others that lie nearest to them.

    Exact while the known rows are few. A near-copy of a row is among the last to be dropped.
    """
    known, gamma, noise = len(everything) - count, tuning.gamma, tuning.noise
    rows = everything.take(np.arange(known, len(everything)))
    across, matrix = np.split(_kernel(everything, rows, gamma, np.float32), [known])
    if known:
        nearest = np.argsort(-across.max(axis=1), kind="stable")[: max(_NEIGHBOURS, count // 2)]
        neighbours = everything.take(nearest)
        gram = _kernel(neighbours, neighbours, gamma, np.float64)
        root = np.linalg.cholesky(gram + noise * np.eye(len(gram))).astype(np.float32)
        explained = solve_triangular(root, across[nearest], lower=True, check_finite=False)
        matrix = matrix - explained.T @ explained
    return Covariance(matrix, noise)


def _kernel(many: Scaled, few: Scaled, gamma: float, real: type[np.floating[Any]]) -> Floats:
    """As `Landmarks.kernel`, but `few` is made dense, which is far faster than sparse by sparse."""
    values: Floats = many.dense.astype(real, copy=False) @ few.dense.astype(real, copy=False).T
    if many.sparse.nnz and few.sparse.nnz:
        filled = np.flatnonzero(np.bincount(few.sparse.indices))
        values += many.sparse[:, filled] @ few.sparse[:, filled].toarray(order="F").T
    values *= 2 * gamma
    values -= (gamma * many.squared_lengths()).astype(real)[:, None]
    values -= (gamma * few.squared_lengths()).astype(real)
    np.exp(values, out=values)
    values += 1
    return values


_PENALTY = 2.0  # rows have unit length
_STEPS = 12


def fit_residual_ridge(rows: Matrix, residuals: Floats) -> Floats:
    """Columns x labels: a ridge regression on what the kernel regression leaves unexplained.

    A batch solver, because a pass of gradient descent follows the order of the answers.
    """
    ridge = np.zeros((rows.shape[1], residuals.shape[1]), np.float32)
    filled = np.unique(rows.indices)  # the zeros of the other columns then take no memory
    rows = rows[:, filled]
    transposed = rows.T.tocsr()
    scales = 1 / (transposed.power(2).sum(axis=1)[:, None] + np.float32(_PENALTY))
    for some in column_blocks(ridge):
        right = transposed @ residuals[:, some].astype(np.float32)
        ridge[filled, some] = conjugate_gradients(
            lambda x: transposed @ (rows @ x) + _PENALTY * x, right, scales, _STEPS, _dots
        )
    return ridge


def _dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right) + np.float32(1e-20))
