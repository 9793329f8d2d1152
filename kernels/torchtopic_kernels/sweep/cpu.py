"""Share a sweep among threads, and pick the dense or the sparse loop for each seed."""

from typing import Any

import numba as nb
import numpy as np
from torch import Tensor

from .. import threads
from ..block import Block
from . import cpu_dense, cpu_sparse

SPARSE_FROM = 256  # topics; below it, reading a whole table row is the faster way


def sweep(
    block: Block,
    topics: Tensor,
    table: Tensor,
    totals: Tensor,
    alpha: Tensor,
    own: Tensor,
    num_topics: Tensor,
    seeds: Tensor,
    stream: int,
) -> None:
    sizes = num_topics.numpy()
    # The sparse loop sums alpha over each word beforehand, so all documents must share it.
    sparse = (sizes >= SPARSE_FROM) & (alpha.shape[1] == 1)
    state = (
        block.words.numpy().view(np.uint32),
        block.offsets.numpy(),
        block.order.numpy(),
        block.first_token,
        threads.or_empty(block.weights, 1),
        topics.numpy().view(np.uint16),
        table.numpy(),
        (1 / totals).numpy(),
        alpha.contiguous().numpy(),
        own.contiguous().numpy(),
        sizes,
        seeds.numpy(),
        stream,
    )
    parts = threads.count(topics.numel() * 8)
    bounds = cpu_dense.regions_of(block.offsets.numpy(), block.order.numpy(), parts)
    if len(chosen := np.flatnonzero(~sparse & (sizes > 0))):
        threads.launch(_dense, parts, bounds, np.zeros((parts, 8), np.int64), chosen, *state)
    for seed in np.flatnonzero(sparse):
        weight = (alpha[seed, 0] / totals[seed]).numpy()
        prior = cpu_sparse.prior_sums(table[seed].numpy(), weight, sizes[seed])
        threads.launch(_sparse, parts, bounds, int(seed), prior, *state)


@threads.parallel
def _dense(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        cpu_dense.sweep_part(np.int64(part), parts, *arguments)


@threads.parallel
def _sparse(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        cpu_sparse.sweep_part(np.int64(part), *arguments)
