"""Linear algebra that NumPy and SciPy would do more slowly, such as with half a matrix.

Products and inverses go by blocks in NumPy, since SciPy's routines hold the GIL, which stalls a
worker. The conjugate gradients solve for all columns at once, where SciPy's take one.
"""

from collections.abc import Callable, Iterator

import numpy as np

from askwise.models.features import Floats

_BLOCK, _SMALL = 128, 64
_CELLS_AT_ONCE = 2**19


def inverse_root(matrix: Floats) -> Floats:
    """The lower triangle R such that R.T @ R is the inverse of a positive definite matrix."""
    root = np.zeros_like(matrix)
    _fill_inverse_root(matrix, root)
    return root


def times_upper(rows: Floats, upper: Floats) -> Floats:
    """`rows @ upper`, for an upper triangle."""
    product = np.empty(rows.shape)
    for start, stop in _blocks(len(upper)):
        np.matmul(rows[:, :stop], upper[:stop, start:stop], out=product[:, start:stop])
    return product


def quadratic_forms(rows: Floats, symmetric: Floats) -> Floats:
    """`row @ symmetric @ row` for each row."""
    forms = np.zeros(len(rows))
    for start, stop in _blocks(len(symmetric)):
        columns = symmetric[:stop, start:stop].copy()
        columns[:start] *= 2
        forms += np.einsum("ij,ij->i", rows[:, :stop] @ columns, rows[:, start:stop])
    return forms


def column_blocks(matrix: Floats) -> Iterator[slice]:
    """With thousands of labels, a temporary array for all columns would outweigh the model."""
    step = max(_CELLS_AT_ONCE // max(len(matrix), 1), _SMALL)
    return (slice(start, start + step) for start in range(0, matrix.shape[1], step))


def _blocks(size: int) -> Iterator[tuple[int, int]]:
    return ((start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK))


def _fill_inverse_root(matrix: Floats, root: Floats) -> None:
    """Cholesky's factorisation and its inverse at once, by halves."""
    if len(matrix) <= _SMALL:
        root[:] = np.linalg.inv(np.linalg.cholesky(matrix))
        return
    half = len(matrix) // 2
    first, last = root[:half, :half], root[half:, half:]
    _fill_inverse_root(matrix[:half, :half], first)
    corner = matrix[half:, :half] @ first.T
    _fill_inverse_root(matrix[half:, half:] - corner @ corner.T, last)
    root[half:, :half] = -last @ (corner @ first)


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    right: Floats,
    scales: Floats,
    steps: int,
    dots: Callable[[Floats, Floats], Floats],
    divide: Callable[[Floats, Floats], Floats] = np.divide,
    tolerance: float = 0,
) -> Floats:
    """Solves `times(x) = right`, where `scales` is about the inverse of that matrix's diagonal.

    `dots` gives the inner products of two arrays' columns. Either it or `divide` has to guard
    against a zero, in the way that suits the caller's precision.
    """
    solution, residual = np.zeros_like(right), right.copy()
    direction = scales * residual
    error = dots(residual, direction)
    enough = error * tolerance**2
    for _ in range(steps):
        if not (unsolved := error > enough).any():
            break
        image = times(direction)
        step = divide(unsolved * error, dots(direction, image))
        solution += step * direction
        residual -= step * image
        scaled = scales * residual
        before, error = error, dots(residual, scaled)
        direction = scaled + divide(unsolved * error, before) * direction
    return solution
