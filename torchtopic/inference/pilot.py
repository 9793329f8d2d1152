"""The start of a burn-in: sample with spare topics, then dissolve all but K.

From a random start, two themes often fall into one topic while another theme takes two, and no
later sweep parts them. With spare topics nearly every theme finds its own, and what is then
dissolved are the duplicates. Their tokens are scattered and not merged into a neighbour: where
there are more themes than K, merging would leave some topics twice the size of others.
"""

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.block import Block

from ..data.term_weights import TermWeights
from ..nn.document_priors import SharedAlpha, even_alpha
from ..nn.word_priors import START_BETA, FlatBeta
from .chain import Chain

MOST_SPARE = 128
MOST_TOPICS = 1024  # above it, comparing all pairs of topics costs more than it gains


def with_spares(num_topics: int) -> int:
    return num_topics + (min(num_topics // 2 + 2, MOST_SPARE) if num_topics <= MOST_TOPICS else 0)


class Pilot:
    """A wider chain, under plain fixed priors, that moves the tokens of `chain`."""

    STATE = ("chain", "prior")

    def __init__(self, chain: Chain) -> None:
        self.target, sizes = chain, [with_spares(size) for size in chain.sizes]
        alpha = SharedAlpha(even_alpha(sizes), np.zeros(0, np.int64), learn=False)
        mean_count = torch.tensor(chain.num_tokens / sizes / chain.num_words)
        beta = torch.full((len(sizes), 1), START_BETA, dtype=torch.float64)
        whole = chain.weights
        weights = None if whole is None else TermWeights(whole, chain.mean_weight)
        self.prior = FlatBeta(beta, mean_count, learn=False, weights=weights).to(chain.device)
        self.chain = chain.restarted(sizes, alpha)

    def step(self, step: int, active: Tensor) -> None:
        self.chain.burn_in(self.prior, step, 1.0, active)

    def hand_over(self) -> None:
        """Bring each seed down to its K, and leave the result in the target chain."""
        chain = self.chain
        numbers = torch.full((len(chain.sizes), chain.width), -1, dtype=torch.int16)
        for seed, (wide, size) in enumerate(zip(chain.sizes, self.target.sizes, strict=True)):
            kept = survivors(chain.counts[seed, :, :wide], size) if wide > size else range(size)
            numbers[seed, kept] = torch.arange(size).short()
        numbers = numbers.to(chain.device)

        def renumber(block: Block, topics: Tensor) -> None:
            found = torch.empty_like(topics)
            for seed, size in enumerate(self.target.sizes):
                kept = numbers[seed].index_select(0, topics[seed].int())
                scattered = torch.arange(len(kept), dtype=torch.int32, device=chain.device)
                scattered.add_(block.first_token % size).remainder_(size)
                found[seed] = torch.where(kept < 0, scattered, kept)
            topics.copy_(found)

        chain.blocks.each(renumber, chain.topics, changed=1)
        self.target.recount()


def survivors(counts: Tensor, size: int) -> list[int]:
    """The largest topic in each of `size` groups of the topics in counts (V, K').

    The groups are Ward's, in Hellinger distance, with topics weighted by their tokens.
    """
    # Whole numbers, so that the product is exact in any order of addition.
    roots = counts.double().sqrt_().mul_(16).round_()
    gram = (roots.T @ roots).cpu().numpy()
    mass = gram.diagonal() + 1
    cost = (
        (1 - gram / np.sqrt(np.outer(mass, mass))) * np.outer(mass, mass) / np.add.outer(mass, mass)
    )
    np.fill_diagonal(cost, np.inf)
    groups, sizes = np.arange(len(mass)), mass.copy()
    for _ in range(len(mass) - size):
        a, b = divmod(int(cost.argmin()), len(mass))
        joined = (mass[a] + mass) * cost[a] + (mass[b] + mass) * cost[b] - mass * cost[a, b]
        mass[a] += mass[b]
        cost[a] = cost[:, a] = joined / (mass[a] + mass)
        cost[b] = cost[:, b] = np.inf
        groups[groups == b] = a
    return [int(np.where(groups == group, sizes, 0).argmax()) for group in np.unique(groups)]
