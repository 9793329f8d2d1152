"""Posterior draws of the documents' topic shares.

A fit keeps the tokens' topics, a byte or two each, and shares are drawn from them on request.
Past a budget it keeps none, and they are sampled again under the fitted topics.
"""

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.doc_counts import add_doc_counts
from torchtopic_kernels.sums import ordered_sum
from torchtopic_kernels.table import fill_table

from ..data import checks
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


def keep(chain: Chain, kept: Tensor, draw: int) -> None:
    if draw < kept.shape[1]:
        for block, topics in zip(chain.blocks, chain.topics, strict=True):
            kept[:, draw, block.first_token : block.first_token + len(block.words)] = topics


def shares_from_kept(kept: Tensor, lengths: np.ndarray, alpha: Tensor, seeds: Tensor) -> Tensor:
    """Kept topics (S, draws, N) and alpha (S, 1 or D, K) -> shares (S, draws, D, K)."""
    sampler = _Shares(lengths, alpha, seeds, kept.shape[1])
    for draw in range(kept.shape[1]):
        sampler.add(draw, kept[:, draw])
    return sampler.shares


def shares_given_topics(
    chain: Chain, topic_word: Tensor, tokens: Tokens, alpha: Tensor, draws: int
) -> Tensor:
    """Sample with `topic_word` (S, K, V) held fixed -> shares (S, draws, D, K)."""
    sampler = _Shares(tokens.lengths, alpha, chain.seeds, draws)
    totals = chain.start_from(topic_word, shares_of_tokens(tokens, topic_word, alpha))
    for step in range(REDRAW_BURN_IN + REDRAW_EVERY * draws):
        chain.given_table(totals, step)
        draw, since = divmod(step - REDRAW_BURN_IN, REDRAW_EVERY)
        if draw >= 0 and since == REDRAW_EVERY - 1:
            sampler.add(draw, torch.cat(chain.topics, 1))
    return sampler.shares


def shares_about(shares: Tensor, lengths: Tensor, seeds: Tensor, draws: int) -> Tensor:
    """Dirichlet(N_d theta_d), for a fit that kept nothing: (S, D, K) -> (S, draws, D, K)."""
    checks.memory("Holding the draws", 4 * draws * shares.numel(), "Lower nsims.", shares.device)
    shapes = (shares.float() * lengths[:, None].clamp(min=1)).contiguous()
    none, mass, found = torch.zeros_like(shapes, dtype=torch.int32), torch.empty_like(shapes), []
    for draw in range(draws):
        fill_table(none, shapes, mass, seeds, Stream.SHARES.at(draw))
        found.append(mass / ordered_sum(mass)[..., None])
    return torch.stack(found, 1)


class _Shares:
    """theta_d ~ Dirichlet(n_d + alpha), a block of documents at a time."""

    def __init__(self, lengths: np.ndarray, alpha: Tensor, seeds: Tensor, draws: int) -> None:
        shape = len(alpha), draws, len(lengths), alpha.shape[2]
        remedy = "Draw for some documents at a time: model.draw_theta(corpus[rows])."
        checks.memory("Holding the draws", 4 * int(np.prod(shape)), remedy, alpha.device)
        self.shares, self.alpha, self.seeds = alpha.new_empty(shape), alpha, seeds
        offsets = offsets_of(lengths)
        unused = np.zeros(offsets[-1], np.int32)  # the words play no part, and a model has none
        self.blocks = [
            Block.of(
                unused, offsets[rows.start : rows.stop + 1], alpha.device, first_doc=rows.start
            )
            for rows in runs(offsets_of(lengths + padded(alpha.shape[2])), BLOCK_CELLS)
        ]

    def add(self, draw: int, topics: Tensor) -> None:
        for block in self.blocks:
            mine = topics[:, block.first_token : block.first_token + len(block.words)]
            alpha = self.alpha if self.alpha.shape[1] == 1 else self.alpha[:, block.rows]
            found = dirichlet_shares(
                block, mine.short().contiguous(), alpha.contiguous(), self.seeds, draw
            )
            self.shares[:, draw, block.rows] = found


def dirichlet_shares(
    block: Block, topics: Tensor, alpha: Tensor, seeds: Tensor, draw: int
) -> Tensor:
    """Topics (S, N) and alpha (S, 1 or D, K) -> shares (S, D, K); the prior mean if N_d is 0."""
    mass = alpha.new_empty(len(alpha), block.num_docs, alpha.shape[2])
    add_doc_counts(block, topics, counts := torch.zeros_like(mass, dtype=torch.int32))
    fill_table(counts, alpha, mass, seeds, Stream.SHARES.at(draw), block.first_doc)
    mass = torch.where(block.offsets.diff()[:, None] > 0, mass, alpha)
    return mass / ordered_sum(mass)[..., None]
