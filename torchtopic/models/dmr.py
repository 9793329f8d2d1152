"""Dirichlet-multinomial regression."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..data.covariates import Covariates
from ..inference.sampling import Job
from ..nn.regression_prior import RegressionAlpha
from ..nn.word_priors import START_BETA, FlatBeta
from .arguments import beta_of
from .resuming import resumable
from .sampler import Prepared, Sampler
from .varying import design_rows, regression_alpha, regression_prior
from .with_covariates import WithCovariates


class DMR(Sampler, WithCovariates):
    """LDA in which each document's alpha is log-linear in its covariates, by Gibbs sampling.

    Parameters
    ----------
    num_topics : int
    beta : float, default=0.01
    seed : int or sequence of int, default=0
    device : str or torch.device, optional

    References
    ----------
    Mimno and McCallum (2008), UAI.

    Examples
    --------
    >>> texts, trip = ["apple pear plum", "bus tram ferry"] * 20, {"trip": [0, 1] * 20}
    >>> DMR(2).fit(texts, "~ trip", data=trip).prevalence_terms
    ['intercept', 'trip']
    """

    NAME = "dmr"

    standard_coefficients: Tensor  # (S, 1 + P, K)

    def __init__(
        self,
        num_topics: int,
        *,
        beta: float = START_BETA,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(num_topics, seed, device)
        self._beta = beta_of("beta", beta)

    @resumable
    def fit(
        self,
        corpus: Any,
        prevalence: Any = None,
        *,
        data: Any = None,
        iters: int | None = None,
        progress: bool | None = None,
        keep_theta_draws: bool = True,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """As `LDA.fit`, with a formula over the metadata or `data`, or a matrix (D, P)."""
        prepared = self._prepare(corpus, prevalence, data)
        return self._fit_together([self], prepared, iters, progress, keep_theta_draws)

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "beta": self._beta}

    @property
    def coefficients(self) -> Tensor:
        """The posterior means, on log alpha and in the covariates' units: float64 (1 + P, K)."""
        self._require_built()
        return self._by_seed(self.covariates.in_units(self.standard_coefficients))

    def _prepare(self, corpus: Any, prevalence: Any = None, data: Any = None) -> Prepared:
        covariates, table = Covariates.learn(
            corpus := self._training_corpus(corpus), data, prevalence
        )
        rows = covariates.encode(~corpus.empty, table, prevalence, None)[0]
        return Prepared(
            corpus, covariates, rows, arguments={"prevalence": prevalence, "data": data}
        )

    def _rows(
        self,
        used: np.ndarray,
        documents: Any,
        prevalence: Any = None,
        data: Any = None,
        **others: Any,
    ) -> np.ndarray:
        super()._rows(used, documents, **others)
        return design_rows(self.covariates, used, documents, prevalence, data)

    def _alpha_of(self, rows: Any) -> Tensor:
        return regression_alpha(rows, self.standard_coefficients)

    def _priors(self, job: Job, prepared: Any) -> tuple[RegressionAlpha, FlatBeta]:
        words = FlatBeta(job.for_each_seed(self._beta), job.mean_count, learn=False)
        return regression_prior(job, prepared.rows), words

    def _take_priors(self, document_prior: RegressionAlpha, word_prior: Any, rows: slice) -> None:
        self.standard_coefficients.copy_(document_prior.coefficients[rows].float())

    def _create_state(self) -> None:
        super()._create_state()
        shape = len(self.seeds), self.covariates.num_columns, self.num_topics
        self.register_buffer("standard_coefficients", self.shares.new_zeros(shape))
