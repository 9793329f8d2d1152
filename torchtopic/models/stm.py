"""The structural topic model and the correlated topic model."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..data import checks
from ..metrics.layout import correlations
from ..metrics.rankings import marked_word_numbers
from . import pyro_programs, tables
from .logistic import Logistic

if TYPE_CHECKING:
    from pandas import DataFrame


class STM(Logistic):
    """Structural topic model: topic shares, and words, that depend on metadata.

    eta_d ~ Normal(x_d Gamma, Sigma) and theta_d = softmax([eta_d, 0]); each token takes a topic
    from theta_d and a word from that topic at the document's level of the content covariate.

    Parameters
    ----------
    num_topics : int
        K, from 1 to 1,024.
    init : "spectral", "perturbed" or "random", optional
        By default "spectral", which ignores the seed, or with several seeds "perturbed".
    refine_steps : int, optional
        Infer new documents by an encoder and this many Newton steps; 0 is one pass. By default
        there is no encoder, and Newton's method runs until it converges.
    seed : int or sequence of int, default=0
        Several seeds are fitted as one batch; see `replica`.
    device : str or torch.device, optional
        By default CUDA if there is one, else the CPU.

    Attributes
    ----------
    topic_word : Tensor (K, V)
        Rows sum to 1. With a content covariate, the mean over the documents' levels.
    doc_topic : Tensor (D, K)
        theta at the mode of eta; rows sum to 1, in corpus order.

    References
    ----------
    Roberts, Stewart and Airoldi (2016), JASA 111(515).

    Examples
    --------
    >>> texts, trip = ["apple pear plum", "bus tram ferry"] * 20, {"trip": [False, True] * 20}
    >>> model = STM(2).fit(texts, prevalence="~ trip", data=trip)
    >>> sorted(sorted(words) for words in model.top_words(3))
    [['apple', 'pear', 'plum'], ['bus', 'ferry', 'tram']]
    """

    NAME = "stm"

    @property
    def coefficients(self) -> Tensor:
        """Gamma in the covariates' own units, float64 (1 + P, K - 1), on the CPU."""
        self._require_built()
        return self._by_seed(self.covariates.in_units(self.network.coefficients))

    @property
    def covariance(self) -> Tensor:
        """Sigma, (K - 1, K - 1): of the log ratios to the last topic, given the covariates."""
        self._require_built()
        return self._by_seed(torch.linalg.inv(self.network.precision().detach()))

    @property
    def topic_correlation(self) -> Tensor:
        """The correlations (K, K) of the topics' shares over the non-empty training documents."""
        self._require_fitted()
        return self._by_seed(correlations(self.shares, self.lengths))

    @property
    def content_levels(self) -> list[Any]:
        """The A labels of the content covariate."""
        self._require_built()
        if self.covariates.levels is None:
            raise ValueError("The model has no content covariate. Fit it with content=.")
        return self.covariates.levels.labels

    @property
    def content_topic_word(self) -> Tensor:
        """Each topic's distribution over the words at each of `content_levels`, (A, K, V)."""
        return self._by_seed(self._by_level())

    def content_table(self, n: int = 10) -> "DataFrame":
        """For each topic and level: its top words, and those that set the level apart."""
        by_level, n = self._by_level(), checks.whole_number("n", n, 1)
        top = self._top_words(n, "probability", by_level.flatten(0, 1))
        marked = marked_word_numbers(by_level, self._topics().detach()[:, None], n)
        ranked = {"top_words": top, "distinctive": self._spelled(marked.flatten(0, 1))}
        return self._stacked(tables.content_tables(self.content_levels, ranked))

    def content_words(self, n: int = 10) -> Any:
        """A dict from each level to the words that it favours across the topics."""
        by_level, n = self._by_level().mean(-2), checks.whole_number("n", n, 1)
        marked = marked_word_numbers(by_level, self._topics().detach().mean(1, keepdim=True), n)
        labels = self.content_levels
        return self._by_seed([dict(zip(labels, of, strict=True)) for of in self._spelled(marked)])

    def to_pyro(self) -> pyro_programs.Programs:
        """A Pyro model and guide over a batch. Both return the sampled shares (B, K)."""
        self._require_one_seed("to_pyro")
        return pyro_programs.logistic_normal(self)

    def _by_level(self) -> Tensor:
        """(S, A, K, V)."""
        _ = self.content_levels
        return self._level_topics().detach().contiguous()


class CTM(STM):
    """Correlated topic model: an STM whose documents share one mean, unless given covariates.

    References
    ----------
    Blei and Lafferty (2007), Annals of Applied Statistics 1(1).

    Examples
    --------
    >>> model = CTM(2).fit(["apple pear plum", "bus tram ferry"] * 20)
    >>> model.topic_correlation.round().tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """

    NAME = "ctm"
