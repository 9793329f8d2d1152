from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor

from .. import threads
from ..block import Block
from . import FIRST_BIN, SHIFT

U64 = np.uint64


def add_histogram(block: Block, topics: Tensor, histogram: Tensor) -> None:
    workers = threads.count(topics.numel())
    parts = max(1, workers // len(topics))
    copies = torch.zeros(parts, *histogram.shape, dtype=torch.int64)
    threads.launch(
        _add,
        workers,
        block.words,
        block.offsets,
        threads.or_empty(block.weights, 1),
        threads.or_empty(block.multiplicity, 2),
        topics.numpy().view(np.uint16),
        copies,
    )
    for copy in copies:
        histogram += copy


@threads.parallel
def _add(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _add_part(np.int64(part), parts, *arguments)


@threads.serial
def _add_part(
    worker: int, workers: int, words: np.ndarray, offsets: np.ndarray, weights: np.ndarray,
    multiplicity: np.ndarray, topics: np.ndarray, copies: np.ndarray,
) -> None:  # fmt: skip
    for task in range(worker, len(topics) * len(copies), workers):
        seed, part = task // len(copies), task % len(copies)
        into, chosen = copies[part, seed], topics[seed]
        counts, used = np.zeros(len(into), np.int32), np.zeros(len(into) + 1, np.uint16)
        start, stop = threads.share(len(offsets) - 1, part, len(copies))
        for doc in range(start, stop):
            slots = U64(0)
            for i in range(U64(offsets[doc]), U64(offsets[doc + 1])):
                used[slots] = chosen[i]
                slots += U64(counts[chosen[i]] == 0)
                counts[chosen[i]] += weights[words[i]] if len(weights) else 1
            times = multiplicity[seed, doc] if len(multiplicity) else 1
            for slot in range(slots):
                k = used[slot]
                into[k, U64((np.float32(counts[k]).view(np.int32) >> SHIFT) - FIRST_BIN)] += times
                counts[k] = 0
