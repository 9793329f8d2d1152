"""Priors on a document's topic shares, for the Gibbs engine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.histogram import add_histogram, bin_values
from torchtopic_kernels.histogram.reference import bin_of
from torchtopic_kernels.sums import fixed_point_sum

START_ALPHA_SUM = 5.0


def even_alpha(num_topics: Sequence[int], each: float | None = None) -> Tensor:
    """The same alpha for each of a seed's topics, float64 (S, W); by default they sum to 5."""
    sizes = torch.tensor(num_topics, dtype=torch.float64)[:, None]
    real = (torch.arange(padded(max(num_topics))) < sizes).double()
    return real * (each or START_ALPHA_SUM / sizes)


class DocumentPrior(nn.Module, ABC):
    """Gives the sweep its alpha, and learns from exact statistics that add up over blocks."""

    by_document = False  # whether each has its own alpha
    sampling = False  # whether the burn-in is over

    @abstractmethod
    def alpha(self, block: Block) -> Tensor:
        """float32 (S, 1 or D, W), zero in the padding."""

    @abstractmethod
    def statistics(self, block: Block, topics: Tensor) -> Tensor:
        """What the block's `topics` (S, N) tell this prior, in sums that do not round."""

    @abstractmethod
    def update(self, statistics: Tensor, active: Tensor) -> Tensor:
        """Learn, for the seeds that are `active` (S,). Returns its objective, float64 (S,)."""

    def begin_sampling(self) -> None:
        """Whatever depends on the number of updates starts afresh, alike for every seed."""
        self.sampling = True

    def record(self) -> None:
        """Note the state of a kept draw."""

    def conclude(self) -> None:
        """Take the mean of the states that were noted."""


class SharedAlpha(DocumentPrior):
    """One Dirichlet for all documents, fixed or learned by Minka's fixed point.

    Its objective is log p(z).

    Parameters
    ----------
    start : (S, W)
        Zero in the padding.
    lengths : (D,)
        The documents' lengths, weighted as the counts are.
    multiplicity : int32 (S, D), optional
    """

    STEPS = 5  # of the fixed point in one update
    LEAST, MOST = 1e-6, 1e6

    value: Tensor
    real: Tensor
    bins: Tensor
    counts: Tensor
    lengths: Tensor

    def __init__(
        self, start: Tensor, lengths: np.ndarray, *, learn: bool, multiplicity: Tensor | None = None
    ) -> None:
        super().__init__()
        values = bin_values(int(lengths.max(initial=1)))
        self.learn, self.num_bins = learn, len(values)
        bins = torch.from_numpy(np.flatnonzero(np.diff(values, append=np.inf)))  # that can fill
        sizes = torch.from_numpy(lengths)
        times = (sizes > 0).long()[None] * (1 if multiplicity is None else multiplicity.cpu())
        by_length = times.new_zeros(len(times), len(values)).index_add_(1, bin_of(sizes), times)
        self.register_buffer("value", start.double())
        constants = {
            "real": start > 0,
            "bins": bins,
            "counts": torch.from_numpy(values)[bins],
            "lengths": by_length[:, bins].double(),
        }
        for name, tensor in constants.items():
            self.register_buffer(name, tensor, persistent=False)

    def alpha(self, block: Block) -> Tensor:
        return self.value.float()[:, None]

    def statistics(self, block: Block, topics: Tensor) -> Tensor:
        histogram = topics.new_zeros(*self.value.shape, self.num_bins, dtype=torch.int64)
        add_histogram(block, topics, histogram)
        return histogram

    def update(self, statistics: Tensor, active: Tensor) -> Tensor:
        # The total is one more row: its documents by length stand as a topic's do by count.
        by_length = self.lengths.expand(len(statistics), -1)[:, None]
        documents = torch.cat([statistics[..., self.bins].double(), by_length], 1)
        for _ in range(self.STEPS if self.learn else 0):
            prior = self._with_total()
            slopes = (self.counts + prior).digamma() - prior.digamma()
            tables = fixed_point_sum(documents * slopes * prior)
            new = (tables[:, :-1] * prior[:, -1] / tables[:, -1:]).clamp(self.LEAST, self.MOST)
            self.value = torch.where(self.real & active[:, None], new, self.value)
        prior = self._with_total()
        logs = fixed_point_sum(documents * ((self.counts + prior).lgamma() - prior.lgamma()))
        return fixed_point_sum(logs[:, :-1]) - logs[:, -1]

    def _with_total(self) -> Tensor:
        """Each alpha and then their sum, (S, W + 1, 1); the padding gets a harmless value."""
        total = fixed_point_sum(self.value, bits=29)[:, None]
        return torch.cat([torch.where(self.real, self.value, 1.0), total], 1)[..., None]
