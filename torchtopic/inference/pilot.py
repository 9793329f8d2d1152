"""The start of a burn-in: sample with spare topics, then merge down to K.

From a random start, two themes often fall into one topic while another theme takes two, and no
later sweep parts them. With spare topics nearly every theme finds its own, and what is then
merged are the duplicates.
"""

import numpy as np
import torch
from torch import Tensor

from ..nn.document_priors import SharedAlpha, even_alpha
from ..nn.word_priors import START_BETA, FlatBeta
from .chain import Chain

MOST_SPARE = 128
MOST_TOPICS = 1024  # above it, comparing all pairs of topics costs more than it gains


def with_spares(num_topics: int) -> int:
    return num_topics + (min(num_topics // 2 + 2, MOST_SPARE) if num_topics <= MOST_TOPICS else 0)


class Pilot:
    """A wider chain, under plain fixed priors, that moves the tokens of `chain`."""

    def __init__(self, chain: Chain) -> None:
        self.target, sizes = chain, [with_spares(size) for size in chain.sizes]
        alpha = SharedAlpha(even_alpha(sizes), np.zeros(0, np.int64), learn=False)
        mean_count = torch.tensor(chain.num_tokens / sizes / chain.num_words)
        beta = torch.full((len(sizes), 1), START_BETA, dtype=torch.float64)
        self.prior = FlatBeta(beta, mean_count, learn=False).to(chain.device)
        self.chain = chain.restarted(sizes, alpha)

    def step(self, step: int, active: Tensor) -> None:
        self.chain.burn_in(self.prior, step, 1.0, active)

    def hand_over(self) -> None:
        """Merge each seed's topics down to its K, and leave the result in the target chain."""
        for seed, (wide, size) in enumerate(zip(self.chain.sizes, self.target.sizes, strict=True)):
            if wide > size:
                merged = merge_topics(self.chain.counts[seed, :, :wide], size).to(self.chain.device)
                for topics in self.chain.topics:
                    topics[seed] = merged.index_select(0, topics[seed].int())
        self.target.recount()


def merge_topics(counts: Tensor, size: int) -> Tensor:
    """Counts (V, K') -> each topic's group among `size`, int16 (K',) on the CPU.

    This is Ward's clustering in Hellinger distance, with topics weighted by their tokens.
    """
    # Whole numbers, so that the product is exact in any order of addition.
    roots = counts.double().sqrt_().mul_(16).round_()
    gram = (roots.T @ roots).cpu().numpy()
    mass = gram.diagonal() + 1
    cost = (
        (1 - gram / np.sqrt(np.outer(mass, mass))) * np.outer(mass, mass) / np.add.outer(mass, mass)
    )
    np.fill_diagonal(cost, np.inf)
    groups = np.arange(len(mass))
    for _ in range(len(mass) - size):
        a, b = divmod(int(cost.argmin()), len(mass))
        joined = (mass[a] + mass) * cost[a] + (mass[b] + mass) * cost[b] - mass * cost[a, b]
        mass[a] += mass[b]
        cost[a] = cost[:, a] = joined / (mass[a] + mass)
        cost[b] = cost[:, b] = np.inf
        groups[groups == b] = a
    return torch.from_numpy(np.unique(groups, return_inverse=True)[1].astype(np.int16))
