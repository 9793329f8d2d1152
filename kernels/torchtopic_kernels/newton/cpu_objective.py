"""F and its derivatives for LANES documents at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numba as nb
import numpy as np
from numba.core import cgutils

from ..block import CHUNK
from ..lanes import FLOAT, LANES, Memory, Value, Variable, intrinsic, transpose
from ..vector import VECTOR, exp, fma, helper, larger, log, splat, sqrt, where
from .cpu_matrices import add_gram, cell

RUN = 32  # words whose scores are gathered for one pass over the Gram matrix
LOWEST = -40.0  # of a log share, so that its square is still a normal float32
VALUE, GRADIENT, HESSIAN = map(np.int64, range(3))  # typed, so that `evaluate` compiles once


class Work(NamedTuple):
    """Pointers to a seed's tables, and to vectors with a lane for each document."""

    free: int  # M
    size: int  # M, padded to a multiple of 4
    width: int  # W
    table: Any  # float32 (V, W)
    precision: Any  # float32 (size, size)
    starts: Any  # int64 (E, LANES): where each word's row of the table starts
    amounts: Any  # (E,)
    mean: Any  # this and the next: (W,)
    theta: Any
    column: Any
    excess: Any  # g
    gradient: Any
    scores: Any  # (size, RUN)
    gram: Any  # (size, size)


@intrinsic
def _gather(
    _: Any, table: Any, starts: Any, entry: Any, width: Any, theta: Any, column: Any
) -> Any:
    """Fill `column` with the table's row for each lane's word; return its product with theta."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        table, starts = Memory(builder, arguments[0]), Memory(builder, arguments[1], 1)
        entry, width = Value(builder, arguments[2]), Value(builder, arguments[3])
        theta, column = (
            Memory(builder, builder.bitcast(pointer, FLOAT.as_pointer()))
            for pointer in arguments[4:]
        )
        sums = [Variable(theta[0].like(0.0)) for _ in range(2)]
        with cgutils.for_range(builder, (width / CHUNK).raw) as loop:
            first = Value(builder, loop.index) * CHUNK
            rows = [table.view(CHUNK, starts[entry * LANES + i] + first)[0] for i in range(LANES)]
            for k, found in enumerate(transpose(rows)):
                column[first + k] = found
                sums[k % 2].value = found.times_plus(theta[first + k], sums[k % 2].value)
        return (sums[0].value + sums[1].value).raw

    return VECTOR(table, starts, nb.int64, nb.int64, theta, column), emit


@helper
def evaluate(work: Work, eta: Any, entries: int, derivatives: int) -> Any:
    """F at `eta`. GRADIENT also fills `excess` and `gradient`, and HESSIAN `gram` too."""
    free, size, theta, excess = work.free, work.size, work.theta, work.excess
    value, top, total = splat(0), splat(0), splat(0)
    for i in range(size):
        work.column[i] = eta[i] - work.mean[i]
        top = larger(top, eta[i])
    for i in range(0, size, 4):
        a = b = c = d = splat(0)
        for j in range(free):
            gap, at = work.column[j], j * size + i
            a, b = fma(work.precision[at], gap, a), fma(work.precision[at + 1], gap, b)
            c, d = fma(work.precision[at + 2], gap, c), fma(work.precision[at + 3], gap, d)
        pull = work.gradient
        pull[i], pull[i + 1], pull[i + 2], pull[i + 3] = a, b, c, d
    for k in range(size):
        value = fma(work.gradient[k] * 0.5, work.column[k], value)
    for k in range(free + 1):
        theta[k] = exp(larger(eta[k] - top, LOWEST))
        total += theta[k]
    for k in range(free + 1):
        theta[k] /= total
    if derivatives:
        for i in range(0, size if derivatives == HESSIAN else 0, 4):
            for at in range(i * size, i * size + 4 * i + 16):
                work.gram[at] = splat(0)
        for k in range(free):
            excess[k] = splat(0)

    lost = splat(0)  # Kahan's sum, for long documents
    for first in range(0, entries, RUN):
        used = min(RUN, entries - first)
        for entry in range(used):
            amount = work.amounts[first + entry]
            mixed = _gather(work.table, work.starts, first + entry, work.width, theta, work.column)
            term = lost - amount * log(mixed)
            lost, value = term - (value + term - value), value + term
            if derivatives:
                inverse, root = 1 / mixed, sqrt(amount)
                for k in range(free):
                    score = theta[k] * fma(work.column[k], inverse, -1)
                    excess[k] -= amount * score
                    if derivatives == HESSIAN:
                        work.scores[cell(k, entry, RUN)] = root * score
        if derivatives == HESSIAN:
            add_gram(work.gram, work.scores, size, RUN, used, False)
    if derivatives:
        for k in range(free):
            work.gradient[k] += excess[k]
    return value


@helper
def fill_hessian(work: Work, safe: Any, hessian: Any) -> None:
    """H after `evaluate`, or in the lanes of `safe` the safe matrix. Padding is the identity."""
    size, theta, g = work.size, work.theta, work.column
    last, total = splat(0), splat(0)
    for k in range(work.free):
        last -= work.excess[k]
        g[k] = where(safe, larger(work.excess[k], 0), work.excess[k])
        total += g[k]
    total += where(safe, larger(last, 0), last)
    for i in range(size):
        own, crossed = 0 - theta[i], total * theta[i] - g[i]
        if i >= work.free:
            own = crossed = g[i] = splat(0)
        for j in range(i + 1):
            at = cell(i, j, size)
            base = work.gram[at] + work.precision[i * size + j]
            hessian[at] = fma(crossed, theta[j], fma(own, g[j], base))
        hessian[cell(i, i, size)] += g[i]
