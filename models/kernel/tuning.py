"""Chooses the kernel's width and the noise by closed-form leave-one-out error."""

from dataclasses import dataclass

import numpy as np

from askwise.models.features import Bools, Floats
from askwise.models.kernel.landmarks import kernel
from askwise.models.kernel.samples import evenly

_SHARPNESSES = np.geomspace(1 / 4, 4, 5)
_NOISES = np.geomspace(0.01, 10, 7)
_USUAL_SHARPNESS, _USUAL_NOISE = 1.0, 0.3
_PULL = 0.5  # toward the usual values; it fades as 1 / rows
_MAX_ROWS = 512


@dataclass(frozen=True)
class Tuning:
    gamma: float
    noise: float

    @staticmethod
    def usual(distances: Floats) -> "Tuning":
        return Tuning(_USUAL_SHARPNESS / _usual_distance(distances), _USUAL_NOISE)

    @staticmethod
    def best(distances: Floats, residuals: Floats) -> "Tuning":
        """`residuals` are the targets less their base rates, and NaN where not judged."""
        some = evenly(len(distances), _MAX_ROWS)
        distances, residuals = distances[np.ix_(some, some)], residuals[some]
        if len(some) < 3:
            return Tuning.usual(distances)
        gammas = _SHARPNESSES / _usual_distance(distances)
        judged, known = ~np.isnan(residuals), np.nan_to_num(residuals)
        errors = np.array([_errors(kernel(distances, gamma), known, judged) for gamma in gammas])
        oddness = np.add.outer(
            np.log(_SHARPNESSES / _USUAL_SHARPNESS) ** 2, np.log(_NOISES / _USUAL_NOISE) ** 2
        )
        costs = np.log(errors + 1e-3) + _PULL * oddness / len(some)
        best_gamma, best_noise = np.unravel_index(costs.argmin(), costs.shape)
        return Tuning(float(gammas[best_gamma]), float(_NOISES[best_noise]))


def usual_error(distances: Floats, residuals: Floats) -> float:
    """The leave-one-out error at the usual width and the best noise."""
    gram = kernel(distances, Tuning.usual(distances).gamma)
    return min(_errors(gram, np.nan_to_num(residuals), ~np.isnan(residuals)))


def _usual_distance(distances: Floats) -> float:
    """The median between distinct rows. Failing any, that of unrelated rows of unit length."""
    apart = distances[distances > 1e-6]
    return max(float(np.median(apart)), 0.01) if len(apart) else 2.0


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
