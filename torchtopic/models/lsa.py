"""Latent semantic analysis."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..inference.svd import BLOCK, Lanczos, normal
from ..nn.factors import FLOOR, frobenius_error
from ..nn.sparse import TINY, Matrix, times
from .factorization import Factorization, Solution
from .tables import mean_shares


class LSA(Factorization):
    """Latent semantic analysis: the truncated singular value decomposition X ~ U Sigma V'.

    Parameters
    ----------
    num_topics : int
        K, from 1 to 8,192.
    weighting : "tfidf" or "count", default="tfidf"
    init : "fixed", "perturbed" or "random", optional
        By default "fixed", which ignores the seed, or "perturbed" for several seeds. There is
        one optimum, so every start ends near the same result.
    seed : int or sequence of int, default=0
        Several seeds are fitted as one batch; see `replica`.
    device : str or torch.device, optional
        By default CUDA if there is one, else the CPU.

    Attributes
    ----------
    topic_word : Tensor (K, V)
        V'; signed, orthonormal rows, each with its largest loading positive.
    doc_topic : Tensor (D, K)
        U Sigma; signed.
    singular_values : Tensor (K,)
    reconstruction_error : float
        The Frobenius norm of X - U Sigma V'.

    References
    ----------
    Deerwester, Dumais, Furnas, Landauer and Harshman (1990), JASIS 41(6).

    Examples
    --------
    >>> model = LSA(2).fit(["apple pear plum"] * 20 + ["bus tram ferry"] * 10)
    >>> [sorted(words) for words in model.top_words(3)]
    [['apple', 'pear', 'plum'], ['bus', 'ferry', 'tram']]
    """

    NAME, START, GENERATIVE = "lsa", "fixed", False

    def __init__(
        self,
        num_topics: int,
        *,
        weighting: str = "tfidf",
        init: str | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(num_topics, init, weighting, seed, device)

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "weighting": self._weighting}

    @property
    def singular_values(self) -> Tensor:
        self._require_fitted()
        squares = mean_shares(self.shares.square(), self.lengths) * int((self.lengths > 0).sum())
        return self._by_seed(squares.sqrt().to(self.shares))

    def _solve(self, matrix: Matrix, iters: int | None, progress: bool | None) -> Solution:
        shape = matrix.shape[1], BLOCK
        block = normal(shape, [0], matrix.device).expand(len(self.seeds), -1, -1)
        if self.init != "fixed":
            noise = normal(shape, self.seeds, matrix.device)
            block = noise if self.init == "random" else block + noise
        solver = Lanczos(matrix, self.num_topics, block)
        # Each iteration enlarges the basis, and the last ones have nothing left to gain.
        (factor,) = solver.run(iters and min(iters, solver.MOST), "LSA", progress)
        places = times(matrix, factor)
        errors = frobenius_error(matrix.square, places, places, factor.mT @ factor)
        return Solution(factor, places, places.mean(1), errors, solver.histories)

    def _shares(self, rows: Matrix | Tensor, factor: Tensor, mean_share: Tensor) -> Tensor:
        return times(rows, factor)

    def _losses(self, rows: Tensor) -> Tensor:
        return (rows - rows @ self.factor @ self.factor.mT).square().sum(2) / 2

    def _checked(self, shares: Tensor) -> Tensor:
        if not shares.sum().isfinite():
            raise FloatingPointError("The documents' coordinates are not finite.")
        return shares

    def _random_factor(self, noise: Tensor) -> Tensor:
        return noise / noise.norm(dim=1, keepdim=True)

    def _topics(self) -> Tensor:
        return self.factor.mT

    def _word_weights(self) -> Tensor:
        weights = self._topics().detach().abs().contiguous() + FLOOR
        return weights / weights.sum(2, keepdim=True)

    def _topic_sizes(self) -> Tensor:
        """Each topic's part of the squared singular values: a mean of signed values says little."""
        squares = mean_shares(self.shares.square(), self.lengths)
        return squares / squares.sum(1, keepdim=True).clamp(min=TINY)
