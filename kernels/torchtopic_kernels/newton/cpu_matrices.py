"""Cholesky factors and inverses of LANES matrices at once.

A matrix has `size` rows, a multiple of 4, stored in panels of 4 rows: see `cell`. So a 4 x 4 tile
is contiguous, and all the cubic work is the one routine `add_products`.
"""

from collections.abc import Sequence
from typing import Any

import numba as nb
from numba.core import cgutils

from ..lanes import FLOAT, LANES, Memory, Value, Variable, intrinsic
from ..threads import inlined
from ..vector import fma, helper, larger, splat, sqrt

ROWS_AT_ONCE = 4 if LANES == 16 else 2  # so that the sums stay in registers


@inlined
def cell(row: int, column: int, columns: int) -> int:
    return (row & -4) * columns + 4 * column + (row & 3)


def _products(sign: float) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        out, left, right = (
            Memory(builder, builder.bitcast(builder.gep(pointer, [at]), FLOAT.as_pointer()))
            for pointer, at in zip(arguments[0:6:2], arguments[1:6:2], strict=True)
        )
        for first in range(0, 4, ROWS_AT_ONCE):
            pairs = [(i, j) for i in range(first, first + ROWS_AT_ONCE) for j in range(4)]
            sums = {(i, j): Variable(out[4 * j + i]) for i, j in pairs}
            with cgutils.for_range(builder, arguments[6]) as loop:
                at = Value(builder, loop.index) * 4
                for (i, j), total in sums.items():
                    total.value = (left[at + i] * sign).times_plus(right[at + j], total.value)
            for (i, j), total in sums.items():
                out[4 * j + i] = total.value
        return context.get_dummy_value()

    def typed(
        _: Any, out: Any, out_at: Any, left: Any, left_at: Any, right: Any, right_at: Any, n: Any
    ) -> Any:
        return nb.void(out, nb.int64, left, nb.int64, right, nb.int64, nb.int64), emit

    return intrinsic(typed)


add_products, subtract_products = _products(1.0), _products(-1.0)


@helper
def add_gram(total: Any, rows: Any, size: int, columns: int, used: int, upper: bool) -> None:
    """Add rows rows' to the lower triangle of `total`. If `upper`, the rows are triangular."""
    for i in range(0, size, 4):
        first = i if upper else 0
        for j in range(0, i + 1, 4):
            left, right = i * columns + 4 * first, j * columns + 4 * first
            add_products(total, i * size + 4 * j, rows, left, rows, right, used - first)


@helper
def _solve_tile(rows: Any, at: int, factor: Any, corner: int, reciprocals: Any, j: int) -> None:
    """Multiply the tile at `at` by the inverse transpose of the diagonal tile at `corner`."""
    for i in range(at, at + 4):
        a = rows[i] * reciprocals[j]
        b = (rows[i + 4] - a * factor[corner + 1]) * reciprocals[j + 1]
        c = (rows[i + 8] - a * factor[corner + 2] - b * factor[corner + 6]) * reciprocals[j + 2]
        d = rows[i + 12] - a * factor[corner + 3] - b * factor[corner + 7] - c * factor[corner + 11]
        rows[i], rows[i + 4], rows[i + 8], rows[i + 12] = a, b, c, d * reciprocals[j + 3]


@helper
def cholesky(matrix: Any, reciprocals: Any, least: Any, size: int) -> Any:
    """Factor in place; `reciprocals` gets 1 / the diagonal. Pivots are raised to `least`.

    Returns a vector that is positive in the lanes where one had to be.
    """
    shortfall = splat(0)
    for i in range(0, size, 4):
        for j in range(0, i + 1, 4):
            tile = i * size + 4 * j
            subtract_products(matrix, tile, matrix, i * size, matrix, j * size, j)
            if j < i:
                _solve_tile(matrix, tile, matrix, j * size + 4 * j, reciprocals, j)
        tile = i * size + 4 * i
        for k in range(4):
            pivot = matrix[tile + 5 * k]
            shortfall = larger(shortfall, least[i + k] - pivot)
            reciprocals[i + k] = scale = 1 / sqrt(larger(pivot, least[i + k]))
            for row in range(k + 1, 4):
                matrix[tile + 4 * k + row] = below = matrix[tile + 4 * k + row] * scale
                for column in range(k + 1, row + 1):
                    matrix[tile + 4 * column + row] -= below * matrix[tile + 4 * k + column]
    return shortfall


@helper
def solve(factor: Any, reciprocals: Any, x: Any, size: int) -> None:
    """Replace `x` by the matrix's inverse times it."""
    for i in range(0, size, 4):
        a, b, c, d, panel = x[i], x[i + 1], x[i + 2], x[i + 3], i * size
        for j in range(i):
            known, at = 0 - x[j], panel + 4 * j
            a, b = fma(factor[at], known, a), fma(factor[at + 1], known, b)
            c, d = fma(factor[at + 2], known, c), fma(factor[at + 3], known, d)
        x[i], x[i + 1], x[i + 2], x[i + 3] = a, b, c, d
        for k in range(4):
            x[i + k] *= reciprocals[i + k]
            for row in range(k + 1, 4):
                x[i + row] -= factor[panel + 4 * (i + k) + row] * x[i + k]
    solve_back(factor, reciprocals, x, size)


@helper
def solve_back(factor: Any, reciprocals: Any, x: Any, size: int) -> None:
    """Replace `x` by the inverse of the factor's transpose times it."""
    for i in range(size - 4, -1, -4):
        panel = i * size
        for k in range(3, -1, -1):
            x[i + k] *= reciprocals[i + k]
            for column in range(i, i + k):
                x[column] -= factor[panel + 4 * column + k] * x[i + k]
        a, b, c, d = x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(i):
            at = panel + 4 * j
            first = fma(factor[at], a, factor[at + 1] * b)
            x[j] -= fma(factor[at + 2], c, fma(factor[at + 3], d, first))


@helper
def add_inverse(
    total: Any, factor: Any, reciprocals: Any, root: Any, weight: Any, size: int
) -> None:
    """Add the matrix's inverse, times `weight`, to `total`. `root` is scratch."""
    for i in range(0, size, 4):
        start = i * size + 4 * i
        for at in range(start, (i + 4) * size):
            root[at] = splat(0)
        for k in range(4):
            root[start + 5 * k] = sqrt(weight)
        for j in range(i, size, 4):
            tile = i * size + 4 * j
            subtract_products(root, tile, root, start, factor, j * size + 4 * i, j - i)
            _solve_tile(root, tile, factor, j * size + 4 * j, reciprocals, j)
    add_gram(total, root, size, size, size, True)
