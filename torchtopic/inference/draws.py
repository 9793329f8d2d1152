"""Posterior draws of the documents' topic shares.

A fit keeps the tokens' topics, a byte or two each, and shares are drawn from them on request.
Past a budget it keeps none, and they are sampled again under the fitted topics.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.doc_counts import add_doc_counts
from torchtopic_kernels.sums import ordered_sum
from torchtopic_kernels.table import fill_table

from ..data import room
from ..data.tokens import Tokens, offsets_of, runs
from ..nn.fold_in import shares_of_tokens
from ..nn.streams import Stream
from .chain import Chain

BUDGET = 2**28  # bytes of kept topics for each seed
BLOCK_CELLS = 2**20
REDRAW_BURN_IN, REDRAW_EVERY = 50, 4  # sweeps


def kept_type(num_topics: int) -> torch.dtype:
    return torch.uint8 if num_topics <= 256 else torch.int16


def kept_bytes(num_tokens: int, num_topics: int, draws: int) -> int:
    """What one seed's kept draws take: 0 if they would pass the budget."""
    size = draws * num_tokens * kept_type(num_topics).itemsize
    return size if size <= BUDGET else 0


def room_for_draws(chain: Chain, draws: int) -> Tensor:
    """(S, draws, N), or (S, 0, N) past the budget."""
    tokens = chain.length
    shape = len(chain.seeds), draws if kept_bytes(tokens, chain.width, draws) else 0, tokens
    return torch.zeros(shape, dtype=kept_type(chain.width), device=chain.device)


def shares_from_kept(
    kept: Tensor, lengths: np.ndarray, alpha: Tensor, seeds: Tensor
) -> Iterator[Tensor]:
    """Kept topics (S, draws, N) and alpha (S, 1 or D, K) -> each draw's shares (S, D, K)."""
    offsets = offsets_of(lengths)
    unused = np.zeros(offsets[-1], np.int32)  # the words play no part, and a model has none
    blocks = [
        Block.of(unused, offsets[rows.start : rows.stop + 1], alpha.device, first_doc=rows.start)
        for rows in runs(offsets_of(lengths + padded(alpha.shape[2])), BLOCK_CELLS)
    ]
    for draw in range(kept.shape[1]):
        shares = _room_for(alpha, 1, len(lengths))[:, 0]
        for block in blocks:
            topics = kept[:, draw, block.tokens].short().contiguous()
            draw_into(shares, partial(rows_of, alpha), seeds, draw, block, topics)
        yield shares


def gathered(draws: Iterator[Tensor], count: int) -> Tensor:
    """`count` draws (S, D, K) -> (S, draws, D, K)."""
    for place, shares in enumerate(draws):
        if not place:
            found = _room_for(shares, count, shares.shape[1])
        found[:, place] = shares
    return found


def shares_given_topics(
    chain: Chain, topic_word: Tensor, tokens: Tokens, alpha: Tensor, draws: int
) -> Tensor:
    """Sample with `topic_word` (S, K, V) held fixed -> shares (S, draws, D, K)."""
    shares = _room_for(alpha, draws, len(tokens))
    totals = chain.start_from(topic_word, shares_of_tokens(tokens, topic_word, alpha))
    for step in range(REDRAW_BURN_IN + REDRAW_EVERY * draws):
        chain.given_table(totals, step)
        draw, since = divmod(step - REDRAW_BURN_IN, REDRAW_EVERY)
        if draw >= 0 and since == REDRAW_EVERY - 1:
            work = partial(draw_into, shares[:, draw], partial(rows_of, alpha), chain.seeds, draw)
            chain.blocks.each(work, chain.topics)
    return shares


def shares_about(shares: Tensor, lengths: Tensor, seeds: Tensor, draws: int) -> Tensor:
    """Dirichlet(N_d theta_d), for a fit that kept nothing: (S, D, K) -> (S, draws, D, K)."""
    found, step = _room_for(shares, draws, len(lengths)), max(1, BLOCK_CELLS // shares.shape[2])
    for rows in (slice(first, first + step) for first in range(0, len(lengths), step)):
        shapes = (shares[:, rows].float() * lengths[rows, None].clamp(min=1)).contiguous()
        none, mass = torch.zeros_like(shapes, dtype=torch.int32), torch.empty_like(shapes)
        for draw in range(draws):
            fill_table(none, shapes, mass, seeds, Stream.SHARES.at(draw), rows.start)
            found[:, draw, rows] = mass / ordered_sum(mass)[..., None]
    return found


def _room_for(like: Tensor, draws: int, num_docs: int) -> Tensor:
    return room.zeros("Holding the draws", (len(like), draws, num_docs, like.shape[2]), like.device)


def rows_of(alpha: Tensor, block: Block) -> Tensor:
    return alpha if alpha.shape[1] == 1 else alpha[:, block.rows]


def draw_into(
    shares: Tensor, alpha_of: Callable[[Block], Tensor], seeds: Tensor, draw: int, block: Block,
    topics: Tensor,
) -> None:  # fmt: skip
    """The block's rows of `shares` (S, D, K) ~ Dirichlet(n_d + alpha); its mean if N_d is 0."""
    alpha = alpha_of(block).contiguous()
    mass = alpha.new_empty(len(alpha), block.num_docs, alpha.shape[2])
    add_doc_counts(block, topics, counts := torch.zeros_like(mass, dtype=torch.int32))
    fill_table(counts, alpha, mass, seeds, Stream.SHARES.at(draw), block.first_doc)
    mass = torch.where(block.offsets.diff()[:, None] > 0, mass, alpha)
    shares[:, block.rows] = mass / ordered_sum(mass)[..., None]
