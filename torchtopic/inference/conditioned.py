"""Topic shares drawn again, with the topics fixed, under a prior that knows the covariates.

A prior without them pulls every document towards one mean, which shrinks their effects, the more
so the shorter the documents.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.block import Block
from torchtopic_kernels.doc_counts import add_doc_counts

from ..data import room
from ..data.tokens import Tokens
from ..nn.regression_prior import RegressionAlpha
from .chain import Chain
from .draws import draw_into

BURN_IN, EVERY = 16, 2  # sweeps; the prior is drawn anew after each `EVERY`
CPU_CELLS = 2**20  # of a block's alpha: the system maps larger temporaries afresh each time


class Conditioned:
    """A chain that starts from a fit's own shares.

    Parameters
    ----------
    topics : (S, A, K, V)
    shares : (S, D, K)
    levels : int64 (D,)
        Each document's level of the content covariate.
    design, used, clusters, noisy
        As for `RegressionAlpha`.
    """

    def __init__(
        self,
        tokens: Tokens,
        topics: Tensor,
        shares: Tensor,
        levels: np.ndarray,
        design: np.ndarray,
        seeds: list[int],
        *,
        used: np.ndarray,
        clusters: np.ndarray | None = None,
        multiplicity: Tensor | None = None,
        noisy: bool = True,
    ) -> None:
        (_, num_levels, size, words), device = topics.shape, topics.device
        needed = len(seeds) * size * (16 * len(tokens) + 24 * design.shape[1] ** 2)
        room.require("Conditioning", needed, "Use fewer terms, or condition=False.", device)
        if num_levels > 1:
            shifted = tokens.words + np.repeat(levels * words, tokens.lengths).astype(np.int32)
            tokens = replace(tokens, vocabulary=tokens.vocabulary * num_levels, words=shifted)
        shares, counted = shares.float(), torch.from_numpy(used).int()
        if multiplicity is not None or not used[tokens.lengths > 0].all():
            multiplicity = (counted if multiplicity is None else counted * multiplicity).expand(
                len(seeds), -1
            )
        start = _matching_alpha(shares.cpu().numpy()[:, used])
        self.prior = RegressionAlpha(design, start, seeds, used, clusters=clusters, noisy=noisy)
        sizes, self.size, self.sweeps = [size] * len(seeds), size, 0
        # Each block's sweep reads the whole table, so none has fewer documents than that has words.
        most = max(CPU_CELLS // (len(seeds) * size), words) if device.type == "cpu" else None
        self.chain = chain = Chain(
            tokens, sizes, seeds, self.prior, device, multiplicity=multiplicity, most_docs=most
        )
        self.totals = chain.start_from(topics.transpose(1, 2).flatten(2), shares)

    def draws(self, count: int) -> Iterator[Tensor]:
        """Shares (S, D, K) from the posterior."""
        self._advance(BURN_IN)
        chain = self.chain
        for draw in range(count):
            self._advance(EVERY)
            shares = self._zeros()
            chain.blocks.each(
                partial(draw_into, shares, self._alpha, chain.seeds, draw), chain.topics
            )
            yield shares

    def mean(self, burn_in: int, count: int) -> Tensor:
        """The posterior mean (S, D, K), over `count` states."""
        self._advance(burn_in)
        total = self._zeros()

        def add(block: Block, topics: Tensor) -> None:
            alpha = self._alpha(block)
            add_doc_counts(block, topics, counts := torch.zeros_like(alpha, dtype=torch.int32))
            mass = counts + alpha
            total[:, block.rows] += mass / mass.sum(-1, keepdim=True)

        for _ in range(count):
            self._advance(EVERY)
            self.chain.blocks.each(add, self.chain.topics)
        return total.div_(count)

    def _zeros(self) -> Tensor:
        shape = len(self.chain.seeds), self.chain.num_docs, self.size
        return room.Home(self.chain.device).zeros(shape, torch.float32)

    def _alpha(self, block: Block) -> Tensor:
        return self.prior.alpha(block)[..., : self.size].contiguous()

    def _advance(self, sweeps: int) -> None:
        chain = self.chain
        for _ in range(sweeps):
            if self.sweeps % EVERY == 0:
                self.prior.update(chain.document_statistics(), chain.num_topics > 0)
            chain.given_table(self.totals, self.sweeps)
            self.sweeps += 1


def _matching_alpha(shares: np.ndarray) -> Tensor:
    """The Dirichlet (S, K) with the means and total variance of shares (S, D, K)."""
    mean, variance = shares.mean(1, dtype=np.float64), shares.var(1, dtype=np.float64)
    total = (mean * (1 - mean)).sum(1) / (variance.sum(1) + 1e-9) - 1
    return torch.from_numpy((mean + 1e-4) * total.clip(0.1, 10 * mean.shape[1])[:, None])
