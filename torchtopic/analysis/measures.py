"""A batched model's scores, as the searches read them. Every result leads with the seeds."""

from functools import cached_property
from typing import Any

import numpy as np

from ..data.corpus import Corpus
from ..metrics import distinctness
from ..metrics.coherence import Reference
from ..models import TopicModel
from . import fitted


class References:
    """A corpus's word statistics, made once for all the models that share a vocabulary."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.vocabulary = corpus, corpus.vocabulary
        self.last = Reference(corpus.tokens)

    def require(self, coherence_type: str) -> None:
        """Refuse, before any fit, a score that the corpus cannot give."""
        self.last.score(np.zeros((0, 2), np.int64), coherence_type)

    def of(self, model: TopicModel) -> Reference:
        if model._vocabulary != self.vocabulary:
            self.vocabulary, self.last = model._vocabulary, Reference(model._encode(self.corpus))
        return self.last


class Measures:
    def __init__(self, model: TopicModel, references: References, n: int) -> None:
        self.model, self.references, self.n = model, references, n
        self.weights = model._word_weights().detach()

    def top_words(self, n: int) -> np.ndarray:
        """(S, K, n)."""
        return fitted.top_numbers(self.model, n)

    @cached_property
    def top(self) -> np.ndarray:
        return self.top_words(self.n)

    def coherence(self, coherence_type: str, **options: Any) -> np.ndarray:
        """(S, K)."""
        return self.references.of(self.model).score(self.top, coherence_type, **options)

    def exclusivity(self, variant: str = "stm") -> np.ndarray:
        """(S, K)."""
        return distinctness.exclusivity(self.weights, self.top, variant)

    def criterion(self, name: str) -> np.ndarray:
        """(S,)."""
        model = self.model
        if name == "diversity":
            return distinctness.diversity(self.top_words(25))
        if name == "arun":
            return distinctness.arun(self.weights, model.shares, model.lengths)
        if name != "griffiths":
            return getattr(distinctness, name)(self.weights)
        if not all(history.word_log_likelihood for history in model.histories):
            raise ValueError(
                f"griffiths needs Gibbs sweeps, and this {type(model).__name__} made none."
            )
        draws = (np.array(history.word_log_likelihood) for history in model.histories)
        return np.array([distinctness.griffiths(own) for own in draws])
