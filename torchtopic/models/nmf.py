"""Non-negative matrix factorization."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..data import checks
from ..inference.nonnegative import Divergence, Frobenius, start, warm_start
from ..nn.factors import FLOOR, folded_in, frobenius_error, least_squares, topics_of
from ..nn.sparse import TINY, Matrix, times
from .factorization import Factorization, Solution

SOLVERS = {"frobenius": (start, Frobenius), "kullback-leibler": (warm_start, Divergence)}
FAINT = 1e-6  # a document of which the topics explain less than this falls to the mean share


class NMF(Factorization):
    """Non-negative matrix factorization: X ~ W H, with no negative entry in either.

    Parameters
    ----------
    num_topics : int
        K, from 1 to 8,192.
    beta_loss : "frobenius" or "kullback-leibler" (also "kl"), default="frobenius"
    weighting : "tfidf" or "count", default="tfidf"
    init : "nndsvd", "perturbed" or "random", optional
        By default "nndsvd", which ignores the seed, or "perturbed" for several seeds.
    seed : int or sequence of int, default=0
        Several seeds are fitted as one batch; see `replica`.
    device : str or torch.device, optional
        By default CUDA if there is one, else the CPU.

    Attributes
    ----------
    topic_word : Tensor (K, V)
        H, with rows scaled to sum to 1.
    doc_topic : Tensor (D, K)
        The W that goes with it, with rows scaled to sum to 1.
    reconstruction_error : float
        The Frobenius norm of X - W H, or the root of twice the divergence.

    References
    ----------
    Lee and Seung (1999), Nature 401.

    Examples
    --------
    >>> model = NMF(2).fit(["apple pear plum", "bus tram ferry"] * 20)
    >>> sorted(sorted(words) for words in model.top_words(3))
    [['apple', 'pear', 'plum'], ['bus', 'ferry', 'tram']]
    """

    NAME, START, GENERATIVE = "nmf", "nndsvd", False

    def __init__(
        self,
        num_topics: int,
        *,
        beta_loss: str = "frobenius",
        weighting: str = "tfidf",
        init: str | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(num_topics, init, weighting, seed, device)
        beta_loss = checks.one_of("beta_loss", beta_loss, [*SOLVERS, "kl"])
        self._beta_loss = "kullback-leibler" if beta_loss == "kl" else beta_loss

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "beta_loss": self._beta_loss, "weighting": self._weighting}

    def _solve(self, matrix: Matrix, iters: int | None, progress: bool | None) -> Solution:
        first, kind = SOLVERS[self._beta_loss]
        solver = kind(matrix, *first(self.init, matrix, self.num_topics, self.seeds))
        w, h = solver.run(iters, "NMF", progress)
        mass = h.sum(1, keepdim=True).clamp(min=TINY)
        factor = (h / mass).clamp(min=FLOOR).log()
        if self._beta_loss == "frobenius":  # found afresh, as `transform` finds it
            h = topics_of(factor)
            problem = times(matrix, h), h.mT @ h
            w = least_squares(*problem)
            errors = frobenius_error(matrix.square, w, *problem)
        else:
            last = [-history.objective[-1] for history in solver.histories]
            w, errors = w * mass, torch.tensor(last)
        mean = _scaled(w, w.new_full(w[:, 0].shape, 1 / self.num_topics)).mean(1)
        return Solution(factor, _scaled(w, mean), mean, errors, solver.histories)

    def _amounts(self, rows: Matrix | Tensor, h: Tensor) -> Tensor:
        """W (S, D, K), for topics h (S, V, K)."""
        if self._beta_loss == "frobenius":
            return least_squares(times(rows, h), h.mT @ h)
        return folded_in(rows, h)

    def _shares(self, rows: Matrix | Tensor, factor: Tensor, mean_share: Tensor) -> Tensor:
        return _scaled(self._amounts(rows, topics_of(factor)), mean_share)

    def _losses(self, rows: Tensor) -> Tensor:
        h = topics_of(self.factor)
        with torch.no_grad():  # the loss is flat in W at its optimum
            w = self._amounts(rows, h)
        fitted = w @ h.mT
        if self._beta_loss == "frobenius":
            return (rows - fitted).square().sum(2) / 2
        logs = rows.clamp(min=TINY).log() - fitted.clamp(min=TINY).log()
        return (rows * logs - rows + fitted).sum(2)


def _scaled(w: Tensor, mean_share: Tensor) -> Tensor:
    w = w + FAINT * mean_share[:, None]
    return w / w.sum(2, keepdim=True)
