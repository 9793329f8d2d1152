from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor

from .. import threads
from ..block import Block
from ..random.cpu import bits, stream_key, uniform


def seat(
    block: Block, topics: Tensor, alpha: Tensor, seeds: Tensor, stream: int
) -> tuple[Tensor, Tensor]:
    found = torch.zeros_like(alpha), alpha.new_zeros(alpha.shape[:2], dtype=torch.float64)
    inputs = block.offsets, block.first_token, topics, alpha, seeds, stream
    threads.launch(_seat, threads.count(topics.numel() * 2), *inputs, *found)
    return found


@threads.parallel
def _seat(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _seat_part(np.int64(part), parts, *arguments)


@threads.serial
def _seat_part(
    part: int, parts: int, offsets: np.ndarray, first_token: int, topics: np.ndarray,
    alpha: np.ndarray, seeds: np.ndarray, stream: int, found: np.ndarray, logs: np.ndarray,
) -> None:  # fmt: skip
    start, stop = threads.share_of_documents(offsets, part, parts)
    before = np.zeros(alpha.shape[2], np.float32)
    for seed in range(len(topics)):
        key = stream_key(seeds[seed], stream)
        for doc in range(np.uint64(start), np.uint64(stop)):
            product = 1.0
            for k in range(len(before)):
                before[k] = 0
            for i in range(np.uint64(offsets[doc]), np.uint64(offsets[doc + np.uint64(1)])):
                topic = np.uint16(topics[seed, i])
                own = alpha[seed, doc, topic]
                chance = uniform(bits(key, np.uint64(first_token) + i), 41)
                found[seed, doc, topic] += np.float32(chance * (own + before[topic]) <= own)
                product *= own + before[topic]
                before[topic] += np.float32(1)
                if not 1e-200 < product < 1e200:
                    logs[seed, doc], product = logs[seed, doc] + np.log(product), 1.0
            logs[seed, doc] += np.log(product)
