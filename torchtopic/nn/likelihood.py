"""The log-likelihood of counts under shares times topics, with its gradient."""

from typing import Any

import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags
from torchtopic_kernels.mixture import LEAST, mixture


def log_likelihood(rows: Bags | Tensor, log_shares: Tensor, log_topics: Tensor) -> Tensor:
    """Its sum over the documents (S,), for log shares (S, D, K) and log topics (S, V, K).

    Bags are scored at their non-zero counts alone; dense counts (D, V) get a gradient too.
    """
    if isinstance(rows, Bags):
        return _Sparse.apply(rows, log_shares, log_topics)
    return (rows * (log_shares.exp() @ log_topics.exp().mT + LEAST).log()).sum((1, 2))


class _Sparse(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, bags: Bags, log_shares: Tensor, log_topics: Tensor) -> Tensor:
        logs, *counts = mixture(bags, log_shares.detach().exp(), log_topics.detach().exp())
        context.save_for_backward(*counts)
        return logs.sum(1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(slope[:, None, None] * counts for counts in context.saved_tensors)
