"""Latent class analysis of texts."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..data import checks
from ..inference.classes import Classes, first_responsibilities
from ..nn.factors import class_posterior, frobenius_error, topics_of
from ..nn.sparse import Matrix, times
from .factorization import Factorization, Solution


class LCA(Factorization):
    """Latent class analysis, or the mixture of unigrams: each document has one topic.

    z_d ~ Categorical(pi), and all of the document's words come from phi of z_d.

    Parameters
    ----------
    num_topics : int
        K, from 1 to 8,192.
    beta : float, default=0.01
        Added to every word's count in every class.
    init : "nndsvd", "perturbed" or "random", optional
        The start of the short NMF that first sorts the documents. By default "nndsvd", which
        ignores the seed, or "perturbed" for several seeds.
    seed : int or sequence of int, default=0
        Several seeds are fitted as one batch; see `replica`.
    device : str or torch.device, optional
        By default CUDA if there is one, else the CPU.

    Attributes
    ----------
    topic_word : Tensor (K, V)
        phi; rows sum to 1.
    doc_topic : Tensor (D, K)
        The probability of each class, given the document.
    bic : float
    reconstruction_error : float
        The Frobenius norm of the counts less their expectation.

    References
    ----------
    Nigam, McCallum, Thrun and Mitchell (2000), Machine Learning 39.

    Examples
    --------
    >>> model = LCA(2).fit(["apple pear plum", "bus tram ferry"] * 20)
    >>> sorted(sorted(words) for words in model.top_words(3))
    [['apple', 'pear', 'plum'], ['bus', 'ferry', 'tram']]
    """

    NAME, START = "lca", "nndsvd"

    def __init__(
        self,
        num_topics: int,
        *,
        beta: float = 0.01,
        init: str | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(num_topics, init, "count", seed, device)
        self._beta = checks.real_number("beta", beta, 1e-6, 1e6)

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "beta": self._beta}

    @property
    def bic(self) -> Any:
        """-2 log L + (K V - 1) log D, lower being better: a float, or NumPy (S,).

        V and D count the words and documents that have tokens.
        """
        self._require_fitted()
        words, docs = (int((n > 0).sum()) for n in (self.word_frequencies, self.lengths))
        per_token = torch.tensor([h.objective[-1] for h in self.histories], dtype=torch.float64)
        penalty = (self.num_topics * words - 1) * math.log(docs)
        return self._numbers(penalty - 2 * int(self.lengths.sum()) * per_token)

    def _solve(self, matrix: Matrix, iters: int | None, progress: bool | None) -> Solution:
        first = first_responsibilities(self.init, matrix, self.num_topics, self.seeds)
        solver = Classes(matrix, first, self._beta)
        logs, prior, shares = solver.run(iters, "LCA", progress)
        w, h = shares * matrix.by_doc.lengths[:, None], topics_of(logs)
        errors = frobenius_error(matrix.square, w, times(matrix, h), h.mT @ h)
        return Solution(logs, shares, prior, errors, solver.histories)

    def _shares(self, rows: Matrix | Tensor, factor: Tensor, mean_share: Tensor) -> Tensor:
        return class_posterior(rows, factor, mean_share)[0]

    def _losses(self, rows: Tensor) -> Tensor:
        return -class_posterior(rows, self.factor, self.mean_share)[1]
