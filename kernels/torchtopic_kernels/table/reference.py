import math

import torch
from torch import Tensor

from ..random.reference import bits, stream_key, uniform
from ..sums import ordered_sum
from . import ATTEMPTS, FLOOR, ROW_STRIDE, SERIES_BELOW


def fill_table(
    counts: Tensor, prior: Tensor, table: Tensor, seeds: Tensor | None, stream: int, first_row: int
) -> Tensor:
    table.copy_(counts.float() + prior)
    if seeds is not None:
        rows, columns = (torch.arange(size, device=table.device) for size in table.shape[1:])
        cells = (first_row + rows[:, None]) * ROW_STRIDE + columns
        table.copy_(_gamma(table, stream_key(seeds, stream)[:, None, None], cells))
    return ordered_sum(table.mT)


def _gamma(shape: Tensor, keys: Tensor, cells: Tensor) -> Tensor:
    """Marsaglia and Tsang (2000), with G(a) = G(a + 1) U^(1/a) below a = 1."""
    small = shape < 1
    d = torch.where(small, shape + 1, shape) - 1 / 3
    draws = shape
    for attempt in reversed(range(ATTEMPTS)):  # so that the first success is the one kept
        first, second = (bits(keys, (cells * ATTEMPTS + attempt) * 2 + i) for i in (0, 1))
        normal = (-2 * uniform(first).log()).sqrt() * (math.pi * (uniform(first, 9) - 0.5)).sin()
        t = normal / (9 * d).sqrt()
        direct = (1 + t).clamp(min=FLOOR).log() - t * (1 - t * (1 / 2 - t / 3))
        series = -(t**4) * (1 / 4 - t * (1 / 5 - t * (1 / 6 - t / 7)))
        bound = 3 * d * torch.where(t.abs() < SERIES_BELOW, series, direct)
        boost = torch.where(small, (uniform(second, 9).log() / shape).exp(), 1)
        draws = torch.where(uniform(second).log() < bound, d * (1 + t) ** 3 * boost, draws)
    return draws.clamp(min=FLOOR)
