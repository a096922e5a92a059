"""Small dense factorisations that tolerate terms that cannot be estimated."""

import math

from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import routine

_ALIASED = 1e-10


@routine
def cholesky(matrix: Array, reference: Array, lower: Array) -> bool:
    """Factor a symmetric matrix, and return False if it is clearly not positive semidefinite.

    A pivot that is lost in rounding, next to the diagonal of ``reference``, leaves a zero column.
    """
    for i in range(len(matrix)):
        for j in range(i + 1):
            value = matrix[i, j]
            for k in range(j):
                value -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = value / lower[j, j] if lower[j, j] else 0.0
                continue
            noise = _ALIASED * abs(reference[i, i])
            if not -noise <= value < math.inf:
                return False
            lower[i, i] = math.sqrt(value) if value > noise else 0.0
    return True


@routine
def solve_lower(lower: Array, vector: Array) -> float:
    """Solve in place, with zeros for the dropped columns, and return the squared length."""
    length = 0.0
    for i in range(len(vector)):
        value = vector[i]
        for k in range(i):
            value -= lower[i, k] * vector[k]
        vector[i] = value / lower[i, i] if lower[i, i] else 0.0
        length += vector[i] * vector[i]
    return length


@routine
def solve_transposed(lower: Array, vector: Array) -> None:
    """Solve with the transposed factor, in place."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] = vector[i] / lower[i, i] if lower[i, i] else 0.0
        for k in range(i):
            vector[k] -= lower[i, k] * vector[i]


@routine
def copy(source: Array, target: Array) -> None:
    """Copy a vector; numba's slice assignment takes seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]
