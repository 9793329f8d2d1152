"""What the gradient engine trains, and what it trains on."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from torchtopic_kernels.bags import Bags


class Sample(NamedTuple):
    """B documents.

    Attributes
    ----------
    counts : Bags, or dense (B, V)
    times : (S, B)
        How often each seed counts each. Bags carry it too; dense counts have only 0 and 1.
    extra : the network's own input, with a row for each: noise or embeddings
    """

    counts: Bags | Tensor
    times: Tensor
    extra: Tensor


class Trainable(nn.Module, ABC):
    """Every tensor but those in `SHARED` leads with the seeds."""

    SHARED: ClassVar[frozenset[str]]

    @abstractmethod
    def losses(self, sample: Sample, stepping: bool = False) -> Tensor:
        """The mean per document, (S,). While `stepping`, the host reads nothing from the device."""

    @abstractmethod
    def log_topics(self) -> Tensor:
        """(S, V, K)."""

    @property
    def dtype(self) -> torch.dtype:
        """That of its results: half precision is too coarse for sums over a vocabulary."""
        return torch.promote_types(next(self.parameters()).dtype, torch.float32)


def zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float32)
