"""Latent Dirichlet allocation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..data import checks
from ..data.tokens import Tokens
from ..nn.document_priors import SharedAlpha, even_alpha
from ..nn.word_priors import START_BETA, FlatBeta
from .sampler import Sampler


class LDA(Sampler):
    """Latent Dirichlet allocation, by Gibbs sampling.

    theta_d ~ Dirichlet(alpha) and phi_k ~ Dirichlet(beta); each token takes a topic from
    theta_d and a word from that topic's phi.

    Parameters
    ----------
    num_topics : int
        K, from 1 to 8,192.
    alpha : float, optional
        Fixes each topic's alpha. By default one is learned for each topic.
    beta : float, "auto" or "per_word", default=0.01
        "auto" learns one value, and "per_word" one for each word.
    seed : int or sequence of int, default=0
        Several seeds are fitted as one batch; see `replica`.
    device : str or torch.device, optional
        By default CUDA if there is one, else the CPU.

    Attributes
    ----------
    topic_word : Tensor (K, V)
        phi; rows sum to 1.
    doc_topic : Tensor (D, K)
        theta; rows sum to 1, in corpus order.
    alpha : Tensor (K,)
    beta : Tensor (), or (V,) if learned per word

    References
    ----------
    Blei, Ng and Jordan (2003), JMLR 3. Magnusson, Jonsson, Villani and Broman (2018), JCGS 27(2).

    Examples
    --------
    >>> model = LDA(2).fit(["apple pear plum", "bus tram ferry"] * 20)
    >>> sorted(sorted(words) for words in model.top_words(3))
    [['apple', 'pear', 'plum'], ['bus', 'ferry', 'tram']]
    """

    NAME = "lda"

    smoothing: Tensor  # beta, (S, 1 or V)

    def __init__(
        self,
        num_topics: int,
        *,
        alpha: float | None = None,
        beta: float | str = START_BETA,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(num_topics, seed, device)
        if alpha is not None:
            alpha = checks.real_number("alpha", alpha, SharedAlpha.LEAST, SharedAlpha.MOST)
        if isinstance(beta, str):
            beta = checks.one_of("beta, if not a number,", beta, ("auto", "per_word"))
        else:
            beta = checks.real_number("beta", beta, FlatBeta.LEAST, FlatBeta.MOST)
        self._alpha, self._beta = alpha, beta

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "alpha": self._alpha, "beta": self._beta}

    @property
    def alpha(self) -> Tensor:
        self._require_built()
        return self._by_seed(self.concentration)

    @property
    def beta(self) -> Tensor:
        self._require_built()
        return self._by_seed(self.smoothing if self._beta == "per_word" else self.smoothing[:, 0])

    def _start_beta(self, seeds: int, num_words: int) -> Tensor:
        shape = seeds, num_words if self._beta == "per_word" else 1
        value = START_BETA if isinstance(self._beta, str) else self._beta
        return torch.full(shape, value, dtype=torch.float64)

    def _priors(
        self, tokens: Tokens, sizes: list[int], multiplicity: Tensor | None = None
    ) -> tuple[SharedAlpha, FlatBeta]:
        alpha, words = even_alpha(sizes, self._alpha), len(tokens.vocabulary)
        mean_count = alpha.new_tensor([len(tokens.words) / (words * size) for size in sizes])
        beta = self._start_beta(len(sizes), words)
        return (
            SharedAlpha(
                alpha, tokens.lengths, learn=self._alpha is None, multiplicity=multiplicity
            ),
            FlatBeta(beta, mean_count, learn=isinstance(self._beta, str)),
        )

    def _take_priors(self, document_prior: SharedAlpha, word_prior: FlatBeta, rows: slice) -> None:
        self.concentration.copy_(document_prior.value[rows, : self.num_topics].float())
        self.smoothing.copy_(word_prior.value[rows].float())

    def _create_state(self) -> None:
        super()._create_state()
        beta = self._start_beta(len(self.seeds), len(self._vocabulary)).float()
        self.register_buffer("smoothing", beta.to(self.device))
        self.concentration.fill_(even_alpha([self.num_topics], self._alpha)[0, 0].item())
