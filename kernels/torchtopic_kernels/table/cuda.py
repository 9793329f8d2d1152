import triton
import triton.language as tl
from torch import Tensor

from ..random.cuda import bits, stream_key, uniform
from ..tiles import on_device_of
from . import ATTEMPTS, FLOOR, ROW_STRIDE, SERIES_BELOW

ROWS, COLUMNS = 32, 16  # of a program's tile
_ATTEMPTS, _FLOOR = tl.constexpr(ATTEMPTS), tl.constexpr(FLOOR)
_ROW_STRIDE, _SERIES_BELOW = tl.constexpr(ROW_STRIDE), tl.constexpr(SERIES_BELOW)


def fill_table(
    counts: Tensor, prior: Tensor, table: Tensor, seeds: Tensor | None, stream: int, first_row: int
) -> Tensor:
    batch, rows, width = table.shape
    down, across = triton.cdiv(rows, ROWS), triton.cdiv(width, COLUMNS)
    sums, totals = table.new_empty(batch, down, width), table.new_empty(batch, width)
    with on_device_of(table):
        table_kernel[(batch * down, across)](
            counts, prior, table, sums, seeds, stream, first_row, rows, width,
            *prior.expand(table.shape).stride(), ROWS, COLUMNS, seeds is not None,
        )  # fmt: skip
        # Not torch.sum, whose order of addition changes with the number of seeds.
        totals_kernel[(batch, across)](sums, totals, down, width, ROWS, COLUMNS)
    return totals


@triton.jit
def _sin(x: tl.tensor) -> tl.tensor:
    """For |x| <= pi / 2. tl.sin reduces any angle, and that path needs a stack."""
    q = x * x
    tail = -1 / 5040 + q * (1 / 362880 - q * (1 / 39916800))
    return x * (1 + q * (-1 / 6 + q * (1 / 120 + q * tail)))


@triton.jit
def _gamma(shape: tl.tensor, key: tl.tensor, cells: tl.tensor, pending: tl.tensor) -> tl.tensor:
    small = shape < 1
    d = tl.where(small, shape + 1, shape) - 1 / 3
    draws, attempt = shape, 0
    while (attempt < _ATTEMPTS) & (tl.max(pending.to(tl.int32)) > 0):
        counter = (cells * _ATTEMPTS + attempt) * 2
        first, second = bits(key, counter), bits(key, counter + 1)
        angle = 3.141592653589793 * (uniform(first, 9) - 0.5)
        t = tl.sqrt(tl.maximum(-2 / 9 * tl.log(uniform(first, 41)), 0.0) / d) * _sin(angle)
        root = tl.maximum(1 + t, _FLOOR)
        direct = tl.log(root) - t * (1 - t * (1 / 2 - t / 3))
        series = -(t * t) * (t * t) * (1 / 4 - t * (1 / 5 - t * (1 / 6 - t / 7)))
        bound = 3 * d * tl.where(tl.abs(t) < _SERIES_BELOW, series, direct)
        boost = tl.where(small, tl.exp(tl.log(uniform(second, 9)) / shape), 1.0)
        accepted = pending & (tl.log(uniform(second, 41)) < bound)
        draws = tl.where(accepted, d * root * root * root * boost, draws)
        pending = pending ^ accepted
        attempt += 1
    return tl.maximum(draws, _FLOOR)


@triton.jit(do_not_specialize=["stream", "first_row", "rows"])
def table_kernel(
    counts: tl.tensor, prior: tl.tensor, table: tl.tensor, sums: tl.tensor, seeds: tl.tensor,
    stream: tl.tensor, first_row: tl.tensor, rows: tl.tensor, width: tl.tensor,
    prior_seed: tl.tensor, prior_row: tl.tensor, prior_column: tl.tensor,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DRAW: tl.constexpr,
) -> None:  # fmt: skip
    tile, down = tl.program_id(0).to(tl.int64), tl.cdiv(rows, ROWS)
    seed, row = tile // down, (tile % down * ROWS + tl.arange(0, ROWS))[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    k = columns[None, :]
    real, at = (row < rows) & (k < width), (seed * rows + row) * width + k
    value = tl.load(prior + seed * prior_seed + row * prior_row + k * prior_column, real, 1.0)
    value += tl.load(counts + at, real, 0).to(tl.float32)
    if DRAW:
        key = stream_key(tl.load(seeds + seed), stream)
        value = _gamma(value, key, (first_row + row) * _ROW_STRIDE + k, real)
    tl.store(table + at, value, real)
    tl.store(sums + tile * width + columns, tl.sum(tl.where(real, value, 0.0), 0), columns < width)


@triton.jit(do_not_specialize=["rows"])
def totals_kernel(
    sums: tl.tensor, totals: tl.tensor, rows: tl.tensor, width: tl.tensor,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    seed = tl.program_id(0).to(tl.int64)
    k = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total, done = tl.zeros((ROWS, COLUMNS), tl.float64), 0
    while done < rows:
        row = (done + tl.arange(0, ROWS))[:, None]
        real = (row < rows) & (k[None, :] < width)
        total += tl.load(sums + (seed * rows + row) * width + k[None, :], real, 0.0).to(tl.float64)
        done += ROWS
    tl.store(totals + seed * width + k, tl.sum(total, 0).to(tl.float32), k < width)
