from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor

from .. import threads
from ..block import Block

TILE = 2048
MOST_RANGES = 4  # each range scans all of its part's tokens, so more would gain little
U64 = np.uint64


def tally(block: Block, topics: Tensor, counts: Tensor) -> None:
    """Threads share a seed by parts of the tokens, or by ranges of words.

    Each further part needs a copy of the counts, which pays only where tokens far outnumber cells.
    """
    workers = threads.count(topics.numel() * (1 if block.weights is None else 2))
    available = max(1, workers // len(counts))
    scarcity = 4 if block.weights is None else 0.5  # ranges skip weighted tokens by a slow branch
    parts = max(1, min(available, int(len(block.words) / (scarcity * counts[0].numel()))))
    ranges = min(available // parts, MOST_RANGES)
    copies = torch.zeros(parts - 1, *counts.shape, dtype=counts.dtype)
    threads.launch(
        _tally,
        workers,
        ranges,
        block.words.numpy().view(np.uint32),
        block.offsets,
        threads.or_empty(block.weights, 1),
        threads.or_empty(block.multiplicity, 2),
        topics.numpy().view(np.uint16),
        counts,
        copies,
    )
    for copy in copies:
        counts += copy


@threads.parallel
def _tally(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _tally_part(np.int64(part), parts, *arguments)


@threads.serial
def _tally_part(worker: int, workers: int, ranges: int, *arrays: Any) -> None:
    counts, copies = arrays[-2:]
    start, stop = threads.share(len(counts) * (len(copies) + 1) * ranges, worker, workers)
    for task in range(start, stop):
        _tally_task(task, ranges, *arrays)


@threads.serial
def _tally_task(
    task: int, ranges: int, words: np.ndarray, offsets: np.ndarray, weights: np.ndarray,
    multiplicity: np.ndarray, topics: np.ndarray, counts: np.ndarray, copies: np.ndarray,
) -> None:  # fmt: skip
    parts = len(copies) + 1
    seed, part = task // ranges // parts, task // ranges % parts
    into, chosen = copies[part - 1, seed] if part else counts[seed], topics[seed]
    low, high = threads.share(len(into), task % ranges, ranges)
    start, stop = threads.share(len(words), part, parts)

    if len(weights) or len(multiplicity):
        start, stop = threads.share(len(offsets) - 1, part, parts)
        for doc in range(start, stop):
            times = multiplicity[seed, doc] if len(multiplicity) else 1
            for i in range(U64(offsets[doc]), U64(offsets[doc + 1])):
                if low <= words[i] < high:
                    into[words[i], chosen[i]] += times * (weights[words[i]] if len(weights) else 1)
    elif ranges == 1:
        for i in range(U64(start), U64(stop)):
            into[words[i], chosen[i]] += 1
    else:
        cells, mine = into.ravel(), np.empty(TILE + 1, U64)
        for first in range(start, stop, TILE):
            found = U64(0)
            for i in range(U64(first), U64(min(first + TILE, stop))):  # packed without a branch
                mine[found] = words[i] * U64(into.shape[1]) + chosen[i]
                found += U64(words[i] - U64(low) < U64(high - low))
            for j in range(found):
                cells[mine[j]] += 1
