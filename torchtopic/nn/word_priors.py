"""Priors on the topics' words, for the Gibbs engine."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from torchtopic_kernels.evidence import evidence
from torchtopic_kernels.sums import fixed_point_sum, ordered_sum
from torchtopic_kernels.table import fill_table

from ..data.term_weights import TermWeights
from ..data.tokens import Tokens

START_BETA = 0.01


class WordPrior(nn.Module, ABC):
    """Turns the counts (S, V, W) into the table that a sweep reads."""

    def first_shares(self, tokens: Tokens) -> Tensor | None:
        """The shares (D, W) to draw the first topics from, if not even ones."""
        return None

    @abstractmethod
    def frozen(self, counts: Tensor, table: Tensor, heat: float) -> Tensor:
        """Fill `table` with counts plus prior, and return its totals (S, W).

        `heat` falls from 1 to 0 early in the burn-in; above 0 the prior may be flatter.
        """

    @abstractmethod
    def drawn(self, counts: Tensor, table: Tensor, seeds: Tensor, stream: int) -> Tensor:
        """Fill `table` with a draw of the topics given the counts, and return its totals."""

    @abstractmethod
    def update(self, counts: Tensor, active: Tensor) -> Tensor:
        """Learn, for the seeds that are `active` (S,). Returns log p(w | z), float64 (S,)."""

    @abstractmethod
    def topic_word(self, mean_counts: Tensor) -> Tensor:
        """The topics (S, W, V) from float counts (S, V, W)."""


class FlatBeta(WordPrior):
    """One Dirichlet for all topics, fixed or learned by Minka's fixed point.

    Parameters
    ----------
    start : (S, 1), or (S, V) for a value per word
    mean_count : (S,)
        Tokens for each cell of the table.
    weights : optional
        Those of the counts. They shape the frozen table alone.
    """

    STEPS = 2
    LEAST, MOST = 1e-6, 1e6
    # A small beta pins each word to the topics it first fell in, so the burn-in starts on a
    # larger one; but not so large that it drowns the counts of a thinly filled table.
    HOTTEST, SHARE_OF_MEAN_COUNT = 0.1, 0.15

    value: Tensor
    hot: Tensor
    weights: Tensor | None

    def __init__(
        self, start: Tensor, mean_count: Tensor, *, learn: bool, weights: TermWeights | None = None
    ) -> None:
        super().__init__()
        self.learn, self.unit = learn, weights.unit if weights else 1.0
        self.register_buffer("weights", weights and weights.whole[:, None], persistent=False)
        self.register_buffer("value", start.double())
        hot = (self.SHARE_OF_MEAN_COUNT * mean_count.double()).clamp(max=self.HOTTEST)
        self.register_buffer("hot", hot[:, None], persistent=False)

    def frozen(self, counts: Tensor, table: Tensor, heat: float) -> Tensor:
        return fill_table(counts, (self.unit * self._beta(heat)).float()[..., None], table)

    def drawn(self, counts: Tensor, table: Tensor, seeds: Tensor, stream: int) -> Tensor:
        return fill_table(counts, self.value.float()[..., None], table, seeds, stream)

    def update(self, counts: Tensor, active: Tensor) -> Tensor:
        counts, num_words = self._unweighted(counts), counts.shape[1]
        for _ in range(self.STEPS if self.learn else 0):
            sizes, total = counts.sum(1, dtype=counts.dtype).double(), self._total(num_words)
            tables = evidence(counts, self.value[..., None])[1] * self.value
            if self.value.shape[1] == 1:
                tables = fixed_point_sum(tables)[:, None] / num_words
            slope = ordered_sum((sizes + total).digamma() - total.digamma())[:, None]
            new = (tables / slope).clamp(self.LEAST, self.MOST)
            self.value = torch.where(active[:, None], new, self.value)
        return self._evidence(counts)

    def topic_word(self, mean_counts: Tensor) -> Tensor:
        return self._smoothed(self._unweighted(mean_counts))

    def _beta(self, heat: float) -> Tensor:
        return (
            self.value * ((self.hot / self.value).clamp(min=1).log() * heat).exp()
            if heat
            else self.value
        )

    def _unweighted(self, counts: Tensor) -> Tensor:
        if self.weights is None:
            return counts
        return counts / self.weights if counts.is_floating_point() else counts // self.weights

    def _evidence(self, counts: Tensor) -> Tensor:
        sizes, total = counts.sum(1, dtype=counts.dtype).double(), self._total(counts.shape[1])
        by_word = fixed_point_sum(evidence(counts, self.value[..., None])[0])
        return by_word - fixed_point_sum((sizes + total).lgamma() - total.lgamma())

    def _smoothed(self, mean_counts: Tensor) -> Tensor:
        mass = (mean_counts + self.value.float()[..., None]).mT
        return mass / ordered_sum(mass)[..., None]

    def _total(self, num_words: int) -> Tensor:
        """The sum of beta over the words, (S, 1)."""
        shared = self.value.shape[1] == 1
        return self.value * num_words if shared else ordered_sum(self.value)[:, None]


class FixedTopics(WordPrior):
    """Topics (S, W, V) that no count changes. The rows of the padding must be positive too."""

    def __init__(self, topics: Tensor) -> None:
        super().__init__()
        self.topics = topics

    def frozen(self, counts: Tensor, table: Tensor, heat: float) -> Tensor:
        raise TypeError("Fixed topics hold no counts to freeze; sample them exactly.")

    def drawn(self, counts: Tensor, table: Tensor, seeds: Tensor, stream: int) -> Tensor:
        table.copy_(self.topics.mT)
        return torch.ones_like(table[:, 0]).contiguous()

    def update(self, counts: Tensor, active: Tensor) -> Tensor:
        return fixed_point_sum(ordered_sum(counts * self.topics.mT.log()).double())

    def topic_word(self, mean_counts: Tensor) -> Tensor:
        return self.topics
