from collections.abc import Sequence
from typing import Any

import numba as nb
import numpy as np
from numba.core import cgutils
from torch import Tensor

from .. import threads
from ..block import CHUNK
from ..lanes import Memory, Value, Variable, intrinsic, unpack
from . import PACE, STEPS

F32 = np.float32


def fold_in(
    offsets: Tensor, words: Tensor, amounts: Tensor, table: Tensor, alpha: Tensor
) -> Tensor:
    counts = table.new_zeros(len(table), len(offsets) - 1, table.shape[2])
    parts = threads.count(len(words) * table[:, 0].numel() * STEPS // 4)
    threads.launch(_fold_in, parts, offsets, words, amounts, table, alpha, counts)
    return counts


@threads.parallel
def _fold_in(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _fold_in_part(np.int64(part), parts, *arguments)


def _step(
    table: Memory, words: Memory, amounts: Memory, alpha: Memory, counts: Memory, after: Memory,
    soft: Memory, mass: Memory, norms: Memory, entries: Value, chunks: Value, pace: Value,
) -> None:  # fmt: skip
    """Update one document's `soft` (E, W) from `counts` (W,), and add its new counts to `after`.

    Two passes, so that a word's sum and division overlap with the next word's work.
    """
    builder, pace = pace.builder, pace.splat(CHUNK)
    table, alpha, counts, after, soft, mass = (
        memory.view(CHUNK) for memory in (table, alpha, counts, after, soft, mass)
    )
    zero, one = pace.like(0.0), pace.like(1.0)
    with cgutils.for_range(builder, entries.raw) as outer:
        entry = Value(builder, outer.index)
        amount, row = amounts.view(1)[entry].splat(CHUNK), words.view(1)[entry] * chunks
        own, total = (amount < one).pick(amount, one), Variable(zero)
        with cgutils.for_range(builder, chunks.raw) as inner:
            chunk = Value(builder, inner.index)
            others = counts[chunk] - own * soft[entry * chunks + chunk]
            here = table[row + chunk] * ((zero < others).pick(others, zero) + alpha[chunk])
            mass[entry * chunks + chunk] = here
            total.value += here
        norms.view(CHUNK)[entry] = pace / total.value.summed()
    with cgutils.for_range(builder, entries.raw) as outer:
        entry = Value(builder, outer.index)
        amount, norm = amounts.view(1)[entry].splat(CHUNK), norms.view(CHUNK)[entry]
        with cgutils.for_range(builder, chunks.raw) as inner:
            chunk = Value(builder, inner.index)
            cell = entry * chunks + chunk
            soft[cell] = new = mass[cell].times_plus(norm, soft[cell] * (one - pace))
            after[chunk] = amount.times_plus(new, after[chunk])


@intrinsic
def step(
    _: Any, table: Any, words: Any, amounts: Any, alpha: Any, counts: Any, after: Any, soft: Any,
    mass: Any, norms: Any, entries: Any, chunks: Any, pace: Any,
) -> Any:  # fmt: skip
    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        _step(*unpack(context, builder, signature, arguments))
        return context.get_dummy_value()

    arrays = table, words, amounts, alpha, counts, after, soft, mass, norms
    return nb.void(*arrays, nb.int64, nb.int64, nb.float32), emit


@threads.serial
def _fold_in_part(
    part: int, parts: int, offsets: np.ndarray, words: np.ndarray, amounts: np.ndarray,
    table: np.ndarray, alpha: np.ndarray, counts: np.ndarray,
) -> None:  # fmt: skip
    start, stop = threads.share_of_documents(offsets, part, parts)
    width, longest = table.shape[2], 0
    for doc in range(start, stop):
        longest = max(longest, offsets[doc + 1] - offsets[doc])
    soft, mass = np.zeros(longest * width, F32), np.zeros(longest * width, F32)
    norms, after = np.zeros(longest * CHUNK, F32), np.zeros(width, F32)
    rows = np.zeros(longest, np.int64)
    for doc in range(start, stop):
        first, entries = offsets[doc], offsets[doc + 1] - offsets[doc]
        for entry in range(entries):
            rows[entry] = words[first + entry]
        for seed in range(len(table)):
            found = counts[seed, doc]
            topics = table[seed]
            prior = alpha[seed, min(doc, alpha.shape[1] - 1)]
            listed = amounts[first:]
            for i in range(entries * width):
                soft[i] = 0
            for done in range(STEPS):
                step(
                    topics, rows, listed, prior, found, after, soft, mass, norms,
                    entries, width // CHUNK, F32(PACE if done else 1),
                )  # fmt: skip
                for k in range(width):
                    found[k], after[k] = after[k], 0
