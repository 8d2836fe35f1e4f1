"""The kernel's width, the noise, and how much each block of features and each word counts.

Once there are answers, closed-form leave-one-out error decides.

At equal weight, one number that has nothing to do with the labels would blur a whole text.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import TypeAlias

import numpy as np

from askwise.models.features import BLOCKS, WORD_VECTORS, WORDS, Bools, Features, Floats, Ints
from askwise.models.features.scaling import Scaler
from askwise.models.kernel.landmarks import kernel, squared_distances
from askwise.models.kernel.milestones import evenly
from askwise.models.linalg import inverse_root

_SHARPNESSES = np.geomspace(1 / 4, 4, 5)
_NOISES = np.geomspace(0.01, 10, 7)
_USUAL_SHARPNESS, _USUAL_NOISE = 1.0, 0.3
_PULL = 0.5  # toward the usual values; it fades as 1 / rows
_MAX_ROWS = 512

_Cell: TypeAlias = tuple[int, int]  # the places of a sharpness and a noise
_GRID = list(product(range(len(_SHARPNESSES)), range(len(_NOISES))))
_ODDNESS = np.add.outer(
    np.log(_SHARPNESSES / _USUAL_SHARPNESS) ** 2, np.log(_NOISES / _USUAL_NOISE) ** 2
)


@dataclass(frozen=True)
class Tuning:
    gamma: float
    noise: float

    @staticmethod
    def usual(distances: Floats) -> "Tuning":
        return Tuning(_USUAL_SHARPNESS / _usual_distance(distances), _USUAL_NOISE)

    @staticmethod
    def best(distances: Floats, residuals: Floats, downhill: bool = False) -> "Tuning":
        """`residuals` are the targets less their base rates, and NaN where not judged.

        With `downhill`, only a path from the usual values is tried, and not the whole grid.
        """
        some = evenly(len(distances), _MAX_ROWS)
        distances, residuals = distances[np.ix_(some, some)], residuals[some]
        if len(some) < 3:
            return Tuning.usual(distances)
        gammas = _SHARPNESSES / _usual_distance(distances)
        grams = [kernel(distances, gamma) for gamma in gammas]
        judged, known = ~np.isnan(residuals), np.nan_to_num(residuals)
        errors = None if downhill else np.array([_errors(gram, known, judged) for gram in grams])

        @cache
        def cost(cell: _Cell) -> float:
            gram, noise = grams[cell[0]], _NOISES[cell[1]]
            error = _error(gram, noise, known, judged) if errors is None else errors[cell]
            return float(np.log(error + 1e-3) + _PULL * _ODDNESS[cell] / len(some))

        width, noise = _downhill(cost) if downhill else min(_GRID, key=cost)
        return Tuning(float(gammas[width]), float(_NOISES[noise]))


def _downhill(cost: Callable[[_Cell], float]) -> _Cell:
    """Steps may be diagonal, as a wider kernel wants less noise."""
    cell = min(_GRID, key=_ODDNESS.item)
    while True:
        near = (each for each in _GRID if np.abs(np.subtract(each, cell)).max() <= 1)
        if (best := min(near, key=cost)) == cell:
            return cell
        cell = best


def usual_error(distances: Floats, residuals: Floats) -> float:
    """The leave-one-out error at the usual width and the best noise."""
    gram = kernel(distances, Tuning.usual(distances).gamma)
    return min(_errors(gram, np.nan_to_num(residuals), ~np.isnan(residuals)))


def _usual_distance(distances: Floats) -> float:
    """The median between distinct rows. Failing any, that of unrelated rows of unit length."""
    apart = distances[distances > 1e-6]
    return max(float(np.median(apart)), 0.01) if len(apart) else 2.0


def _error(gram: Floats, noise: float, residuals: Floats, judged: Bools) -> float:
    """The squared leave-one-out error at one noise."""
    root = inverse_root(gram + noise * np.eye(len(gram)))
    misses = root.T @ (root @ residuals) / np.einsum("ij,ij->j", root, root)[:, None]
    return float(np.sum(misses**2, where=judged))


def _errors(gram: Floats, residuals: Floats, judged: Bools) -> list[float]:
    """The squared leave-one-out error at each noise, from one eigendecomposition."""
    values, vectors = np.linalg.eigh(gram)  # SciPy's holds the GIL, which stalls a worker
    rotated, squares = vectors.T @ residuals, vectors**2
    errors = []
    for noise in _NOISES:
        inverse = 1 / (values + noise)
        misses = vectors @ (rotated * inverse[:, None]) / (squares @ inverse)[:, None]
        errors.append(float(np.sum(misses**2, where=judged)))
    return errors


_SHARES = (1 / 4, 1 / 16)  # of a group's squared distances

_VECTOR_SHARES = (0, 1 / 4, 1 / 2, 3 / 4)
_PULL_TO_HALF = 4.0  # it fades as 1 / rows
_MAX_WEIGHING_ROWS = 256


def weigh_blocks(scaler: Scaler, features: Features, residuals: Floats) -> Scaler:
    """Turns each group down, one after the other, while that cuts the leave-one-out error."""
    members: dict[str, list[str]] = {}
    for name, kind in BLOCKS.items():
        members.setdefault(kind.group, []).append(name)
    groups = [names for names in members.values() if features.blocks.keys() & names]
    if len(groups) < 2 or len(features) < 3:
        return scaler
    some = evenly(len(features), _MAX_WEIGHING_ROWS)
    features, residuals = features.take(some), residuals[some]
    distances = [_distances(scaler, features, group) for group in groups]

    def error(shares: Floats) -> float:
        return usual_error(np.tensordot(shares, distances, 1), residuals)

    shares = np.ones(len(groups))
    for place in range(len(groups)):
        trials = [np.where(np.arange(len(groups)) == place, share, shares) for share in _SHARES]
        shares = min([shares, *trials], key=error)
    weights = np.sqrt(shares / shares.max()).tolist()
    by_block = {
        name: weights[place] * scaler.weights.get(name, 1)
        for place, group in enumerate(groups)
        for name in group
    }
    return replace(scaler, weights=by_block)


def weigh_word_vectors(scaler: Scaler, features: Features, residuals: Floats) -> Scaler:
    """Shares a text's distance between its words and their vectors, which may get none of it."""
    if WORD_VECTORS not in scaler.centres or WORD_VECTORS not in features.blocks:
        return scaler
    some = evenly(len(features), _MAX_WEIGHING_ROWS)
    features, residuals = features.take(some), residuals[some]
    words, vectors = (_distances(scaler, features, [name]) for name in (WORDS, WORD_VECTORS))

    def cost(share: float) -> float:
        error = usual_error((1 - share) * words + share * vectors, residuals)
        return float(np.log(error + 1e-3) + _PULL_TO_HALF * (share - 1 / 2) ** 2 / len(some))

    share = min(_VECTOR_SHARES, key=cost) if len(some) >= 3 else 1 / 2
    centres = {name: each for name, each in scaler.centres.items() if share or name != WORD_VECTORS}
    weights = {WORDS: (1 - share) ** 0.5, WORD_VECTORS: share**0.5}
    return replace(scaler, centres=centres, weights=weights)


def _distances(scaler: Scaler, features: Features, names: list[str]) -> Floats:
    blocks = {name: block for name, block in features.blocks.items() if name in names}
    rows = scaler.transform(Features(len(features), blocks))
    return squared_distances(rows, rows)


_LENGTH_OFFSET = 2  # in words, so that texts of one or two do not outweigh all others
_USUAL_TEXTS = 10  # imagined for each word, so that a rare one stays near the usual weight
_STEEPNESS = 3.5
_MOST_BREVITY = 0.25


def first_scaler(features: Features) -> Scaler:
    """Before any answer, only the rows themselves tell which of their words say most."""
    return Scaler.fit(features, markers=True).weighing_words(*word_weights(features))


def word_weights(features: Features) -> tuple[Ints, Floats]:
    """The words, and a factor for each: above 1 where its texts are shorter than most words'.

    Grammar grows with a text, but what the text is about has to be said even in a short one.
    """
    if (block := features.blocks.get(WORDS)) is None or not block.nnz:
        return np.zeros(0, dtype=np.int64), np.zeros(0)
    sizes = np.diff(block.indptr)
    words, places = np.unique(block.indices.astype(np.int64), return_inverse=True)
    counts = np.bincount(places)
    lengths = np.bincount(places, np.repeat(np.log(sizes + _LENGTH_OFFSET), sizes)) / counts
    brevity = np.average(lengths, weights=counts) - lengths
    brevity *= counts / (counts + _USUAL_TEXTS)
    return words, np.exp(_STEEPNESS * np.clip(brevity, -_MOST_BREVITY, _MOST_BREVITY))
