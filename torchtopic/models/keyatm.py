"""The keyword-assisted topic model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from ..data import checks
from ..data.covariates import Covariates
from ..inference.sampling import Job
from ..nn.document_priors import DocumentPrior, even_alpha
from ..nn.keyword_priors import KeywordMixture
from ..nn.seated_priors import GammaAlpha, GivenAlpha
from ..nn.state_prior import StateAlpha, period_alpha
from . import tables
from .arguments import alpha_of, beta_of, weights_of
from .keyworded import Keyworded, cells_of
from .resuming import resumable
from .sampler import Prepared
from .varying import design_rows, regression_alpha, regression_prior
from .with_covariates import WithCovariates

if TYPE_CHECKING:
    from pandas import DataFrame

STATES, MOST_STATES = 5, 100


class KeyATM(Keyworded, WithCovariates):
    """Keyword-assisted topic model: base, covariate or dynamic, by Gibbs sampling.

    A token of a keyword topic comes from the topic's keywords alone with chance pi_k, and
    otherwise from all words.

    Parameters
    ----------
    keywords : dict from a topic's name to its words
        A word may have the wildcards * and ?, or be a phrase, and several topics may share it.
    num_topics : int, optional
        All topics, those with keywords first. By default there are no others.
    weights : str or None, default="information-theory"
        As for `LDA`.
    alpha : float, optional
        Fixes each topic's alpha in the base model. By default it is sampled.
    beta, keyword_beta : float, default=0.1
        The Dirichlet priors on all words and on the keywords. R's beta of 0.01 makes the topics
        of short documents too sharp, and their effects too small.

    References
    ----------
    Eshima, Imai and Sasaki (2024), American Journal of Political Science 68(2).

    Examples
    --------
    >>> model = KeyATM({"travel": ["bus"]}, 2).fit(["apple pear plum", "bus tram ferry"] * 20)
    >>> sorted(model.top_words(3)[0]), round(model.keyword_rate[0].item(), 1)
    (['bus', 'ferry', 'tram'], 0.3)
    """

    NAME = "keyatm"

    rate: Tensor  # (S, K)
    standard_coefficients: Tensor  # (S, 1 + P, K)
    state_alpha: Tensor  # (S, R, K)
    occupancy: Tensor  # (S, T, R)

    def __init__(
        self,
        keywords: Mapping[str, Sequence[str]],
        num_topics: int | None = None,
        *,
        weights: str | None = "information-theory",
        alpha: float | None = None,
        beta: float = 0.1,
        keyword_beta: float = 0.1,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(keywords, num_topics, seed, device)
        self._weights, self._alpha = weights_of(weights), alpha_of(alpha)
        self._beta = beta_of("beta", beta)
        self._keyword_beta = beta_of("keyword_beta", keyword_beta)

    @resumable
    def fit(
        self,
        corpus: Any,
        *,
        prevalence: Any = None,
        time: Any = None,
        num_states: int | None = None,
        data: Any = None,
        iters: int | None = None,
        progress: bool | None = None,
        keep_theta_draws: bool = True,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """As `LDA.fit`, with covariates or with time.

        Parameters
        ----------
        prevalence : a formula, or a matrix (D, P) without an intercept, optional
        time : a column's name, or D numbers or dates, optional
            Each distinct value is a period. Rows may come in any order.
        num_states : int, optional
            The periods pass through this many states, each with its own alpha; by default 5.
        data : DataFrame, optional
            The table that these name columns of, in place of the corpus's metadata.
        """
        prepared = self._prepare(corpus, prevalence, time, num_states, data)
        return self._fit_together([self], prepared, iters, progress, keep_theta_draws)

    @property
    def settings(self) -> dict[str, Any]:
        priors = {"alpha": self._alpha, "beta": self._beta, "keyword_beta": self._keyword_beta}
        return {**super().settings, "weights": self._weights, **priors}

    @property
    def keyword_rate(self) -> Tensor:
        """pi (K,): the share of each topic's tokens that come from its keywords."""
        self._require_built()
        return self._by_seed(self.rate)

    @property
    def prevalence_terms(self) -> list[str]:
        """The rows of `coefficients`."""
        self._require_built()
        if self.covariates.design is None:
            raise ValueError("The model has no covariates. Fit it with prevalence=.")
        return self.covariates.terms

    @property
    def coefficients(self) -> Tensor:
        """The posterior means, on log alpha and in the covariates' units: float64 (1 + P, K)."""
        _ = self.prevalence_terms
        return self._by_seed(self.covariates.in_units(self.standard_coefficients))

    def state_table(self) -> "DataFrame":
        """For each period: its likeliest state, that probability, and the state's mean shares."""
        self._require_fitted()
        if self.covariates.periods is None:
            raise ValueError("The model has no states. Fit it with time=.")
        alpha = period_alpha(self.occupancy, self.state_alpha)
        frames = tables.state_tables(
            self.covariates.periods.labels, self.occupancy, alpha, self.topic_names or []
        )
        return tables.with_seeds(frames, self.seed) if isinstance(self.seed, list) else frames[0]

    def _prepare(
        self,
        corpus: Any,
        prevalence: Any = None,
        time: Any = None,
        num_states: Any = None,
        data: Any = None,
    ) -> Prepared:
        given = {"prevalence": prevalence, "time": time, "alpha": self._alpha}
        if len(named := [name for name, value in given.items() if value is not None]) > 1:
            raise ValueError(f"{checks.listing(named)} each set the prior on shares. Pass one.")
        if num_states is not None and time is None:
            raise ValueError("num_states is for the dynamic model. Pass time= too.")
        prepared = super()._prepare(corpus)
        covariates, table = Covariates.learn(prepared.corpus, data, prevalence, time=time)
        used, rows = ~prepared.corpus.empty, None
        if covariates.periods is not None:
            rows = covariates.periods.numbers(time, table, used)
            count = len(covariates.periods.values)
            states = min(STATES, count) if num_states is None else num_states
            prepared.learned["states"] = checks.whole_number(
                "num_states", states, 1, min(count, MOST_STATES)
            )
        elif covariates.design is not None:
            rows = covariates.encode(used, table, prevalence, None)[0]
        arguments = {"prevalence": prevalence, "time": time, "num_states": num_states, "data": data}
        return replace(prepared, covariates=covariates, rows=rows, arguments=arguments)

    def _fit_arguments(self) -> dict[str, Any]:
        return {**super()._fit_arguments(), "num_states": self.learned.get("states")}

    def _rows(
        self, used: np.ndarray, documents: Any, data: Any = None, **given: Any
    ) -> np.ndarray | None:
        rows, covariates = None, self.covariates
        if covariates.periods is not None:
            table = covariates.table(len(used), getattr(documents, "metadata", None), data)
            rows = covariates.periods.numbers(given.pop("time", None), table, used)
        elif covariates.design is not None:
            rows = design_rows(covariates, used, documents, given.pop("prevalence", None), data)
        super()._rows(used, documents, **given)
        return rows

    def _alpha_of(self, rows: np.ndarray | None) -> Tensor:
        if rows is None:
            return super()._alpha_of(rows)
        if self.covariates.periods is None:
            return regression_alpha(rows, self.standard_coefficients)
        return period_alpha(self.occupancy, self.state_alpha)[:, torch.from_numpy(rows)]

    def _priors(self, job: Job, prepared: Prepared) -> tuple[DocumentPrior, KeywordMixture]:
        cells = cells_of(job, list(prepared.learned["keywords"].values()))
        beta = job.for_each_seed(self._beta)
        words = KeywordMixture(beta, job.mean_count, cells, job.weights, self._keyword_beta)
        size, periods = self.num_topics, prepared.covariates.periods
        start = even_alpha([size], self._alpha)[0, :size]
        shape = 1 + (torch.arange(size) >= len(self._keywords))  # of the gamma prior on alpha
        if self._alpha is not None:
            return GivenAlpha(start.repeat(len(job.seeds), 1, 1), job.seeds), words
        if prepared.rows is None:
            return GammaAlpha(start, shape, job.seeds), words
        if periods is None:
            return regression_prior(job, prepared.rows), words
        sizes = len(periods.values), prepared.learned["states"]
        return StateAlpha(start, shape, job.seeds, prepared.rows, *sizes), words

    def _take_priors(self, document_prior: Any, word_prior: KeywordMixture, rows: slice) -> None:
        self.rate.copy_(word_prior.rate[rows, : self.num_topics])
        if self.covariates.design is not None:
            self.standard_coefficients.copy_(document_prior.coefficients[rows].float())
        elif self.covariates.periods is not None:
            self.state_alpha.copy_(document_prior.value[rows])
            self.occupancy.copy_(document_prior.occupancy[rows])
        else:
            self.concentration.copy_(document_prior.value[rows, 0, : self.num_topics])

    def _create_state(self) -> None:
        super()._create_state()
        size = self.num_topics
        states = self.learned.get("states", 0)
        periods = self.covariates.periods
        shapes = {
            "rate": (size,),
            "standard_coefficients": (self.covariates.num_columns, size),
            "occupancy": (len(periods.values) if periods else 0, states),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, self.shares.new_zeros(len(self.seeds), *shape))
        self.register_buffer("state_alpha", self.shares.new_ones(len(self.seeds), states, size))
