from typing import Any

import numba as nb
import numpy as np
from torch import Tensor

from .. import threads
from ..lanes import LANES, aligned
from ..vector import floats, fma, helper, keep, larger, magnitude, some, splat, vectors, where

TILE = 4 * LANES  # rows at once: four vectors, so that their sums overlap


def descend(
    rows: Tensor, target: Tensor, pace: Tensor, pull: Tensor, sweeps: int, tolerance: float
) -> None:
    """Each SIMD lane holds one row, so a result depends on neither other rows nor threads."""
    parts = threads.count(rows.numel() * (1 + sweeps * rows.shape[2] // 32))
    threads.launch(_descend, parts, rows, target, pace, pull, sweeps, np.float32(tolerance))


@threads.parallel
def _descend(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _descend_part(np.int64(part), parts, *arguments)


@helper
def _sweep(own: Any, aim: Any, notes: Any, pull: np.ndarray, tolerance: float) -> bool:
    """Whether any row still moves. `notes` has 4 vectors each: moving, best, moved and sums."""
    for i in range(8, 16):
        notes[i] = splat(0)
    for k in range(len(pull)):
        a, b, c, d = aim[4 * k], aim[4 * k + 1], aim[4 * k + 2], aim[4 * k + 3]
        for j in range(len(pull)):
            weight = splat(pull[k, j])
            a, b = fma(weight, own[4 * j], a), fma(weight, own[4 * j + 1], b)
            c, d = fma(weight, own[4 * j + 2], c), fma(weight, own[4 * j + 3], d)
        notes[4], notes[5], notes[6], notes[7] = a, b, c, d
        for i in range(4):
            old = own[4 * k + i]
            new = where(splat(0) < notes[i], larger(notes[4 + i], 0), old)
            own[4 * k + i] = new
            notes[8 + i] += magnitude(new - old)
            notes[12 + i] += new
    moving = False
    for i in range(4):
        notes[i] = notes[8 + i] - notes[12 + i] * tolerance
        moving |= some(splat(0) < notes[i])
    return moving


@threads.serial
def _descend_part(
    part: int, parts: int, rows: np.ndarray, target: np.ndarray, pace: np.ndarray,
    pull: np.ndarray, sweeps: int, tolerance: float,
) -> None:  # fmt: skip
    seeds, count, size = rows.shape
    room = aligned((2 * size + 4) * TILE)
    own, aim, notes = vectors(room, 0), vectors(room, 4 * size), vectors(room, 8 * size)
    own_cells, aim_cells = floats(own), floats(aim)
    start, stop = threads.share(count, part, parts)
    for seed in range(seeds):
        for first in range(start, stop, TILE):
            held = min(TILE, stop - first)
            if held < TILE:
                room[:] = 0
            for lane in range(held):
                for k in range(size):
                    own_cells[k * TILE + lane] = rows[seed, np.uint64(first + lane), k]
                    aim_cells[k * TILE + lane] = target[seed, np.uint64(first + lane), k]
            for i in range(4):
                notes[i] = splat(1)
                for k in range(size):
                    aim[4 * k + i] *= pace[seed, k]
            for _ in range(sweeps):
                if not _sweep(own, aim, notes, pull[seed], tolerance):
                    break
            for lane in range(held):
                for k in range(size):
                    rows[seed, np.uint64(first + lane), k] = own_cells[k * TILE + lane]
    keep(room)
