from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor

from .. import threads
from ..random.cpu import stream_key
from . import ROW_STRIDE
from .cpu_gamma import draw_gammas

ROWS = 64  # summed at a time, whatever the number of threads
U64: Any = np.uint64


def fill_table(
    counts: Tensor, prior: Tensor, table: Tensor, seeds: Tensor | None, stream: int, first_row: int
) -> Tensor:
    sums = np.empty((len(table), -(-table.shape[1] // ROWS), table.shape[2]), np.float32)
    prior = prior.expand(-1, -1, table.shape[2]) if prior.shape[1] == 1 else prior
    parts = threads.count(table.numel() // 2 if seeds is None else table.numel() * 4)
    keys = threads.or_empty(seeds, 1, np.int64)
    threads.launch(_fill, parts, counts, prior.contiguous(), table, keys, stream, first_row, sums)
    return torch.from_numpy(sums.sum(1, dtype=np.float64).astype(np.float32))


@threads.parallel
def _fill(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _fill_part(np.int64(part), parts, *arguments)


@threads.serial
def _fill_part(
    part: int, parts: int, counts: np.ndarray, prior: np.ndarray, table: np.ndarray,
    seeds: np.ndarray, stream: int, first_row: int, sums: np.ndarray,
) -> None:  # fmt: skip
    width, tiles = U64(table.shape[2]), sums.shape[1]
    room = ROWS * table.shape[2] if len(seeds) else 0
    cells, places = np.empty(room, U64), np.empty(room, np.uint32)
    shapes, draws = np.empty(room, np.float32), np.empty(room, np.float32)
    start, stop = threads.share(len(table) * tiles, part, parts)
    for job in range(start, stop):
        seed, tile = job // tiles, job % tiles
        first, last = tile * ROWS, min(tile * ROWS + ROWS, table.shape[1])
        found, out = counts[seed, first:last].ravel(), table[seed, first:last].ravel()
        for i in range(len(out)):
            out[i] = found[i]
        for row in range(first, last):
            at, source = U64(row - first) * width, min(row, prior.shape[1] - 1)
            if prior.shape[2] == 1:
                for k in range(width):
                    out[at + k] += prior[seed, source, 0]
            else:
                for k in range(width):
                    out[at + k] += prior[seed, source, k]
            if len(seeds):
                for k in range(width):
                    cells[at + k] = U64((first_row + row) * ROW_STRIDE) + k
        if len(seeds):
            draw_gammas(out, stream_key(seeds[seed], stream), cells, places, shapes, draws)
        total = sums[seed, tile]
        for k in range(width):
            total[k] = 0
        for at in range(U64(0), U64(len(out)), width):
            for k in range(width):
                total[k] += out[at + k]
