from typing import Any

import numba as nb
import numpy as np
from torch import Tensor

from .. import threads
from ..block import Block


def add_doc_counts(block: Block, topics: Tensor, counts: Tensor) -> None:
    parts, weights = threads.count(topics.numel()), threads.or_empty(block.weights, 1)
    threads.launch(_add, parts, block.words, block.offsets, weights, topics, counts)


@threads.parallel
def _add(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _add_part(np.int64(part), parts, *arguments)


@threads.serial
def _add_part(
    part: int, parts: int, words: np.ndarray, offsets: np.ndarray, weights: np.ndarray,
    topics: np.ndarray, counts: np.ndarray,
) -> None:  # fmt: skip
    start, stop = threads.share(len(offsets) - 1, part, parts)
    for seed in range(len(topics)):
        for doc in range(np.uint64(start), np.uint64(stop)):
            for i in range(np.uint64(offsets[doc]), np.uint64(offsets[doc + np.uint64(1)])):
                weight = weights[words[i]] if len(weights) else 1
                counts[seed, doc, np.uint16(topics[seed, i])] += weight
