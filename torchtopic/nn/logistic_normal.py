"""The parameters of STM and CTM."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchtopic_kernels.block import padded

LEAST = 1e-20  # of a word's probability, so that no logarithm or ratio overflows


class LogisticNormal(nn.Module):
    """Topics, and a normal prior on the M = K - 1 log ratios of a document's shares.

    No parameter is constrained, so any optimiser may train them. With A content levels:

    Attributes
    ----------
    word_logits : (S, V, K)
    level_logits, interactions : (S, A, V, 1) and (S, A, V, K), or None if A is 1
        What a level adds to a word's logit in every topic, and in one.
    level_shares : (S, A)
        Each level's share of the training documents.
    coefficients : (S, 1 + P, M)
        On the standard design.
    precision_root : (S, M, M)
        The precision's Cholesky factor below the diagonal, and its logarithm on it.
    """

    level_shares: Tensor

    def __init__(
        self, seeds: int, size: int, words: int, columns: int, levels: int, device: torch.device
    ) -> None:
        super().__init__()

        def zeros(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.zeros(seeds, *shape, dtype=torch.float32, device=device))

        self.word_logits = zeros(words, size)
        self.level_logits = zeros(levels, words, 1) if levels > 1 else None
        self.interactions = zeros(levels, words, size) if levels > 1 else None
        self.coefficients, self.precision_root = zeros(columns, size - 1), zeros(size - 1, size - 1)
        self.register_buffer("level_shares", zeros(levels).detach() + 1 / levels)

    @property
    def dtype(self) -> torch.dtype:
        """That of its results: half precision is too coarse for Newton's method."""
        return torch.promote_types(self.word_logits.dtype, torch.float32)

    def by_level(self) -> Tensor:
        """Each topic's distribution over the words at each level, (S, A, V, K)."""
        logits = self.word_logits.to(self.dtype)[:, None]
        if self.level_logits is not None and self.interactions is not None:
            logits = (logits + self.interactions).add_(self.level_logits)
        # Not softmax, whose running sum along an inner axis loses digits on large vocabularies.
        mass = (logits - logits.detach().amax(2, keepdim=True)).exp_()
        if mass.requires_grad:
            return (mass / mass.sum(2, keepdim=True)).clamp(min=LEAST)
        return mass.div_(mass.sum(2, keepdim=True)).clamp_(min=LEAST)

    def topics(self) -> Tensor:
        """Their mean over the levels, (S, K, V)."""
        shares = self.level_shares.to(self.dtype)
        weights = shares / shares.sum(1, keepdim=True)
        return (self.by_level() * weights[..., None, None]).sum(1).mT.contiguous()

    def table(self) -> Tensor:
        """The topics as the ops take them, (S, A V, W)."""
        size = self.word_logits.shape[2]
        return pad(self.by_level().flatten(1, 2), (0, padded(size) - size)).contiguous()

    def mean(self, design: Tensor) -> Tensor:
        """(B, 1 + P) -> (S, B, M)."""
        return (design.to(self.dtype) @ self.coefficients.to(self.dtype)).contiguous()

    def precision(self) -> Tensor:
        """(S, M, M)."""
        stored = self.precision_root.to(self.dtype)
        root = stored.tril(-1) + stored.diagonal(0, 1, 2).exp().diag_embed()
        return root @ root.mT

    def log_normaliser(self) -> Tensor:
        """-log|covariance| / 2, (S,)."""
        return self.precision_root.to(self.dtype).diagonal(0, 1, 2).sum(-1)

    def set_covariance(self, covariance: Tensor) -> None:
        """From float64 (S, M, M) or (M, M)."""
        root = torch.linalg.cholesky_ex(torch.linalg.inv_ex(covariance).inverse).L
        stored = root.tril(-1) + root.diagonal(0, -2, -1).log().diag_embed()
        self.precision_root.data.copy_(stored)


def even_covariance(free: int, device: torch.device) -> Tensor:
    """That of log ratios of K independent standard normals, which favours no topic: (M, M)."""
    return torch.eye(free, dtype=torch.float64, device=device) + 1
