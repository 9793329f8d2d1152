"""A lane holds a point, and a tile's gaps to one other point each stay in cache."""

from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor

from .. import threads
from ..lanes import LANES, aligned
from ..vector import exp, fma, keep, larger, log, splat, vectors
from . import GOLDEN, LONGEST, NEAR, TOUCHING, Graph

TILE = 256
RUN = 64  # steps between chances to hear Ctrl-C
U64: Any = np.uint64


def layout(
    points: Tensor, graph: Graph, shifts: Tensor, rates: list[float], a: float, b: float
) -> Tensor:
    width, size = points.shape
    # Before and after a step. Each row goes on past its end with its own start.
    both = points[:, torch.arange(size + TILE) % size].repeat(2, 1, 1)
    parts, each = threads.count(size * 8 * shifts.shape[1] * 8), np.array(rates, np.float32)
    for first in range(0, len(rates), RUN):
        steps = first, min(first + RUN, len(rates))
        threads.launch(
            _steps, parts, *steps, both, *graph, shifts, each, np.float32(a), np.float32(b)
        )
    return both[len(rates) % 2, :width, :size].clone()


@threads.parallel
def _steps(parts: int, arguments: tuple[Any, ...]) -> None:
    for step in range(arguments[0], arguments[1]):
        for part in nb.prange(parts):
            _step_part(np.int64(part), parts, step, *arguments)


@threads.serial
def _step_part(
    part: int, parts: int, step: int, first_step: int, last_step: int, both: np.ndarray,
    offsets: np.ndarray, targets: np.ndarray, pace: np.ndarray, phases: np.ndarray,
    shifts: np.ndarray, rates: np.ndarray, a: float, b: float,
) -> None:  # fmt: skip
    before, after, size, width = both[step % 2], both[1 - step % 2], len(pace), both.shape[1]
    room, wide, chosen = aligned((2 * width + 1) * TILE), TILE // LANES, np.zeros(TILE, np.uint32)
    gaps, moves, scales = (
        vectors(room, 0),
        vectors(room, width * wide),
        vectors(room, 2 * width * wide),
    )
    for tile in range(*threads.share(-(-size // TILE), part, parts)):
        first, count = U64(tile * TILE), U64(min(TILE, size - tile * TILE))
        for i in range(count):
            start, turn = offsets[first + i], (phases[first + i] + step * GOLDEN) & 0xFFFFFFFF
            chosen[i] = targets[U64(start + (turn * (offsets[first + i + U64(1)] - start) >> 32))]
        for other in range(-1, shifts.shape[1]):
            far = U64((tile * TILE + shifts[step, max(other, 0)]) % size)
            for c in range(width):
                row, at = before[c], U64(c * TILE)
                if other < 0:
                    for i in range(U64(TILE)):
                        room[at + i] = row[first + i] - row[chosen[i]]
                else:
                    for i in range(U64(TILE)):
                        room[at + i] = row[first + i] - row[far + i]
            for v in range(wide):
                square = splat(TOUCHING)
                for c in range(width):
                    square = fma(gaps[c * wide + v], gaps[c * wide + v], square)
                scales[v] = square
            for v in range(wide):
                power = a * exp(b * log(scales[v]))
                if other < 0:
                    scales[v] = -2 * b * power / (scales[v] * (1 + power))
                else:
                    scales[v] = 2 * b / ((NEAR + scales[v]) * (1 + power))
            for c in range(width):
                for v in range(wide):
                    back = larger(0 - larger(scales[v] * gaps[c * wide + v], -LONGEST), -LONGEST)
                    moves[c * wide + v] = -2 * back if other < 0 else moves[c * wide + v] - back
        for c in range(width):
            row, moved, at, rate = before[c], after[c], U64((width + c) * TILE), rates[step]
            for i in range(count):
                moved[first + i] = row[first + i] + rate * pace[first + i] * room[at + i]
            if tile == 0:
                for i in range(TILE):
                    moved[size + i] = moved[i]
    keep(room)
