"""Seeded LDA."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..data import checks
from ..inference.sampling import Job
from ..nn.document_priors import SharedAlpha
from ..nn.keyword_priors import Seeded
from .arguments import alpha_of, beta_of
from .keyworded import Keyworded, cells_of
from .sampler import Prepared

# A prior that gives keywords much of a topic's mass drives its other words out.
WEIGHT, MOST_SHARE = 0.01, 0.03


class SeededLDA(Keyworded):
    """LDA in which a topic's prior gives its keywords extra counts, by Gibbs sampling.

    Parameters
    ----------
    keywords : dict from a topic's name to its words
        A word may have the wildcards * and ?, or be a phrase.
    num_topics : int, optional
        All topics, those with keywords first. By default there are no others.
    weight : float, optional
        A keyword's extra count is 100 times this times its number of tokens. By default it is
        0.01, or less where a topic would gain over 3% of an even share of the corpus.
    alpha : float, optional
        By default one is learned for each topic.
    beta : float, default=0.1

    References
    ----------
    Watanabe and Baturo (2024), Social Science Computer Review 42(1).

    Examples
    --------
    >>> model = SeededLDA({"travel": ["bus"]}, 2).fit(["apple pear plum", "bus tram ferry"] * 20)
    >>> model.topic_names, sorted(model.top_words(3)[0])
    (['travel', 'other_1'], ['bus', 'ferry', 'tram'])
    """

    NAME = "seededlda"

    def __init__(
        self,
        keywords: Mapping[str, Sequence[str]],
        num_topics: int | None = None,
        *,
        weight: float | None = None,
        alpha: float | None = None,
        beta: float = 0.1,
        seed: int | Sequence[int] = 0,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__(keywords, num_topics, seed, device)
        self._weight = None if weight is None else checks.real_number("weight", weight, 1e-6, 100)
        self._alpha, self._beta = alpha_of(alpha), beta_of("beta", beta)

    @property
    def settings(self) -> dict[str, Any]:
        return {
            **super().settings,
            "weight": self._weight,
            "alpha": self._alpha,
            "beta": self._beta,
        }

    def _priors(self, job: Job, prepared: Prepared) -> tuple[SharedAlpha, Seeded]:
        cells = cells_of(job, list(prepared.learned["keywords"].values()))
        tokens = torch.from_numpy(job.tokens.frequencies)[cells.words]
        extra = 100 * (self._weight or WEIGHT) * tokens.double()
        if self._weight is None:
            by_topic = torch.bincount(cells.topics, extra)[cells.topics]
            extra *= (MOST_SHARE * len(job.tokens.words) / self.num_topics / by_topic).clamp(max=1)
        words = Seeded(job.for_each_seed(self._beta), job.mean_count, cells, extra)
        return job.shared_alpha(self._alpha), words

    def _take_priors(self, document_prior: SharedAlpha, word_prior: Any, rows: slice) -> None:
        self.concentration.copy_(document_prior.value[rows, : self.num_topics].float())
