from collections.abc import Sequence
from typing import Any

import numba as nb
import numpy as np
import torch
from numba.core import cgutils
from torch import Tensor

from .. import threads
from ..bags import Bags
from ..block import CHUNK
from ..lanes import Memory, Value, Variable, intrinsic, unpack

RUN = 16  # words whose sums and divisions overlap


def expected(bags: Bags, theta: Tensor, variance: Tensor | None, table: Tensor) -> Tensor:
    """Each thread owns a range of words, so every sum runs in the documents' order."""
    parts, totals = (
        threads.count(len(bags.words) * len(table) * table.shape[2] // 4),
        torch.zeros_like(table),
    )
    arrays = (
        bags.offsets,
        bags.words,
        bags.amounts,
        bags.times(len(table)),
        theta,
        threads.or_empty(variance, 3, np.float32),
        table,
        totals,
    )
    threads.launch(_expected, parts, bags.word_ranges(parts, table.shape[1]), *arrays)
    return totals


@threads.parallel
def _expected(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _expected_part(np.int64(part), *arguments)


def _add_run(
    table: Memory, totals: Memory, theta: Memory, variance: Memory, rows: Memory, amounts: Memory,
    mass: Memory, scales: Memory, first: Memory, entries: Value, pulled: Value, chunks: Value,
) -> None:  # fmt: skip
    """Add some words of one document to `totals`, in three passes over all of them.

    The second is over `pulled` of them, all or none. After the first, shares sum to `first`.
    """
    builder = entries.builder
    table, totals, theta, variance, mass, scales = (
        memory.view(CHUNK) for memory in (table, totals, theta, variance, mass, scales)
    )
    zero = theta[0].like(0.0)
    for phase in ("shares", "pull", "add"):
        with cgutils.for_range(builder, (pulled if phase == "pull" else entries).raw) as outer:
            entry, total = Value(builder, outer.index), Variable(zero)
            row, scale = rows.view(1)[entry] * chunks, scales[entry]
            with cgutils.for_range(builder, chunks.raw) as inner:
                chunk = Value(builder, inner.index)
                own = entry * chunks + chunk
                if phase == "shares":
                    mass[own] = table[row + chunk] * theta[chunk]
                elif phase == "pull":
                    pull = variance[chunk] * mass[own] * scale
                    mass[own] /= pull.polynomial([1, 1, 1 / 2, 1 / 6])
                else:
                    totals[row + chunk] = mass[own].times_plus(scale, totals[row + chunk])
                total.value += mass[own]
            if phase != "add":
                whole = (amounts if phase == "pull" else first).view(1)[entry].splat(CHUNK)
                scales[entry] = whole / total.value.summed()


@intrinsic
def add_run(
    _: Any, table: Any, totals: Any, theta: Any, variance: Any, rows: Any, amounts: Any, mass: Any,
    scales: Any, first: Any, entries: Any, pulled: Any, chunks: Any,
) -> Any:  # fmt: skip
    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        _add_run(*unpack(context, builder, signature, arguments))
        return context.get_dummy_value()

    arrays = table, totals, theta, variance, rows, amounts, mass, scales, first
    return nb.void(*arrays, nb.int64, nb.int64, nb.int64), emit


@threads.serial
def _expected_part(
    part: int, cuts: np.ndarray, offsets: np.ndarray, words: np.ndarray, amounts: np.ndarray,
    times: np.ndarray, theta: np.ndarray, variance: np.ndarray, table: np.ndarray,
    totals: np.ndarray,
) -> None:  # fmt: skip
    low, high, width = cuts[part], cuts[part + 1], table.shape[2]
    shares, spread = np.zeros(width, np.float32), np.zeros(width, np.float32)
    mass, scales = np.zeros(RUN * width, np.float32), np.zeros(RUN * CHUNK, np.float32)
    rows, counts = np.zeros(RUN, np.int64), np.zeros(RUN, np.float32)
    pulls, chunks = len(variance) > 0, width // CHUNK
    first = np.ones(RUN, np.float32) if pulls else counts
    for seed in range(len(theta)):
        topics, found = table[seed], totals[seed]
        for doc in range(len(offsets) - 1):
            if not times[seed, doc]:
                continue
            for k in range(theta.shape[2]):
                shares[k] = theta[seed, doc, k]
            for k in range(variance.shape[2]):
                spread[k] = variance[seed, doc, k]
            held, last = 0, offsets[doc + 1] - 1
            for entry in range(offsets[doc], last + 1):
                rows[held], counts[held] = words[entry], amounts[entry] * times[seed, doc]
                held += (low <= words[entry]) & (words[entry] < high)
                if held == RUN or entry == last:
                    add_run(
                        topics, found, shares, spread, rows, counts, mass, scales, first,
                        held, held * pulls, chunks,
                    )  # fmt: skip
                    held = 0
